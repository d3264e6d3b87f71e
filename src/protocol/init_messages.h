/*
 * The stream between a sandbox's monitor and its init. Init is inside, so the monitor believes nothing that
 * it says beyond how the command ended, and keeps the clocks itself. When the stream closes, init exits.
 * Both ends are always of one build.
 *
 * It is two pipes and not a socket, which could carry descriptors: closing one that the workload had
 * prepared, such as a lingering TCP socket, would put the monitor to sleep.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sys/helper.h"

#define INIT_NAME "agentbox-init"

/* The pipe from the monitor is init's channel. The pipe back is its only other descriptor. */
#define INIT_FROM_MONITOR HELPER_CHANNEL
#define INIT_TO_MONITOR HELPER_FIRST_FD

enum init_message_type {
	/* To init. */
	INIT_RUN = 1,    /* start the command */
	INIT_SIGNAL = 2, /* value: a signal for the command */

	/* From init. */
	INIT_START_FAILED = 11, /* value: the errno; there is no command */
	INIT_EXEC_FAILED = 12,  /* value: the errno; INIT_EXITED follows */
	INIT_STOPPED = 13,      /* the command has been stopped by a signal */
	INIT_EXITED = 14,       /* value: its wait status */
};

struct init_message {
	int32_t type, value;
	uint64_t cpu_us; /* with INIT_EXITED: of init and all that it has reaped */
};

/*
 * Init's request starts with this. The program's path, the arguments and the variables follow, each ending
 * in a NUL. It is not JSON, so that init needs no parser.
 */
struct init_request {
	uint32_t has_terminal;
	uint32_t argument_count, variable_count;
};

/* Whether init may send that: one of its types, with an errno or the wait status of an ended process. */
bool init_message_is_valid(const struct init_message *message);
