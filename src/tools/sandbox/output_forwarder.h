/*
 * Under `userns`, a command could not open /dev/stdout if that is a file of root's. The runtime gives it an
 * id-mapped copy of one that is appended to. Any other has an offset to share, so it goes through a pipe.
 */
#pragma once

#include "policy/profile/profile.h"
#include "tools/sandbox/stream_pipe.h"

struct output_forwarder {
	struct stream_pipe pipes[3]; /* by stream; that of stdin is unused */
	int writers[3];              /* the command's ends, or -1 */
};

#define OUTPUT_FORWARDER_INIT                                                               \
	((struct output_forwarder){                                                         \
		.pipes = { STREAM_PIPE_INIT(0), STREAM_PIPE_INIT(1), STREAM_PIPE_INIT(2) }, \
		.writers = { -1, -1, -1 } })

_must_check_ int output_forwarder_begin(struct output_forwarder *forwarder, const struct profile *profile,
					struct error *err);
/* What the command gets as that stream. */
int output_forwarder_stream(const struct output_forwarder *forwarder, int stream);
/* Passes on what is left. */
_must_check_ int output_forwarder_finish(struct output_forwarder *forwarder, struct error *err);
void output_forwarder_close(struct output_forwarder *forwarder);
