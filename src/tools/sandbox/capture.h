/* stdout and stderr, kept up to a limit and drained past it, so that the command never blocks. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define CAPTURED_STREAMS 2

struct capture {
	int pipes[CAPTURED_STREAMS]; /* -1 once ended, or if nothing is captured */
	int saved[CAPTURED_STREAMS]; /* our own streams, while the pipes stand in for them */
	struct builder *streams;
	uint64_t limit; /* of each; 0 for none */
	bool truncated;
};

#define CAPTURE_INIT ((struct capture){ { -1, -1 }, { -1, -1 } })

/* Puts the pipes on our descriptors 1 and 2, for a new process to inherit. */
_must_check_ int capture_begin(struct capture *capture, struct error *err);
void capture_restore_streams(struct capture *capture);
/* Returns whether there may be more to read at once. */
bool capture_read(struct capture *capture, size_t stream);
void capture_close(struct capture *capture);
