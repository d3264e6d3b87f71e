/* `sandbox` or `box exec` as a monitor's client. It stays to the end, so the command acts as if run directly.
 */
#pragma once

#include "tools/sandbox/output_forwarder.h"
#include "tools/sandbox/sandbox.h"
#include "tools/sandbox/stdin_forwarder.h"
#include "tools/sandbox/stream_pipe.h"

struct session {
	int monitor, monitor_pidfd;
	int signals;
	int caller;   /* a pidfd for our parent, or -1 */
	int terminal; /* the pty's master, or -1 */
	struct stdin_forwarder input;
	struct output_forwarder output;
	struct capture *capture;
	struct stream_pipe *pipes; /* in a box, one for each standard stream; otherwise NULL */

	struct outcome outcome;
	bool has_report;
	bool asked_to_stop, got_interrupt;
};

#define SESSION_INIT                                      \
	((struct session){ .monitor = -1,                 \
			   .monitor_pidfd = -1,           \
			   .signals = -1,                 \
			   .caller = -1,                  \
			   .terminal = -1,                \
			   .input = STDIN_FORWARDER_INIT, \
			   .output = OUTPUT_FORWARDER_INIT })

_must_check_ int session_watch_caller(struct session *session, struct error *err);
/* Follows a command that has been started, and returns when the monitor has reported or has died. */
_must_check_ int session_run(struct session *session, struct outcome *outcome, enum interrupt *interrupt,
			     struct error *err);
void session_close(struct session *session);
