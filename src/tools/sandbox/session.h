/* Staying with a sandbox until it ends, so that it behaves like a command run directly. */
#pragma once

#include "runtime/runtime.h"
#include "tools/sandbox/capture.h"
#include "tools/sandbox/stdin_forwarder.h"

struct attendance {
	const struct container *container;
	struct child *init;
	struct capture *capture;
	struct stdin_forwarder *forwarder;
	int signals;
	int statuses;          /* init writes here each time the command stops, and when it ends */
	int caller;            /* a pidfd for our parent, or -1 */
	int64_t backstop_us;   /* when to kill it if the supervisor has not; 0 for never */
	bool needs_supervisor; /* to keep a time limit */
	bool asked_to_stop;
	bool interrupted;              /* by our terminal */
	struct oci_uint reaped_cpu_us; /* of init and all that it waited for */
};

/*
 * Returns the command's wait status, once init has been reaped.
 * If Ctrl-C ended it, SIGINT is left pending.
 */
_must_check_ int attend(struct attendance *attendance, struct error *err);
