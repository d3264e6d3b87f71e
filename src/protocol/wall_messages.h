/*
 * Behind a wall with a kernel of its own, our agent starts each process that the runtime would have started:
 * the container's first, and that of each `exec`. On the host, a wall-proxy stands in for each.
 *
 * The two hold a session, on a SOCK_SEQPACKET that link.h carries across the wall. It begins as a box's
 * launch does: each packet is an int32_t with a descriptor. After that, each is a struct init_message.
 * An `exec` may be of a later release than its container, so all of this is kept as a stored format is.
 */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "protocol/init_messages.h"

#define WALL_VERSION 1
#define WALL_PROXY_NAME "agentbox-wall"
/* With one of these as its argument, init's program is the agent. */
#define AGENT_IN_GVISOR "--agent-in-gvisor"
#define AGENT_IN_VM "--agent-in-vm"

/* A standard stream that is not sent is the terminal, if there is one, and otherwise /dev/null. */
enum wall_descriptor {
	WALL_SETUP = -2,                    /* comes first: a file with a struct wall_setup */
	WALL_REQUEST = INIT_LAUNCH_REQUEST, /* comes last: a file with a struct init_request */
	WALL_TERMINAL = INIT_COMMAND_FDS,
	WALL_FROM_MONITOR, /* with these two, the process is the init of a sandbox or a box */
	WALL_TO_MONITOR,
	WALL_DESCRIPTOR_LIMIT,
};

/* Beside INIT_SIGNAL, INIT_START_FAILED and INIT_EXITED. If the host closes a session, its process is killed.
 */
enum wall_message_type {
	WALL_SIGNAL_ALL = 31, /* to the agent; value: a signal for every process */
	WALL_STARTED = 41,    /* from the process: it is confined, and is about to run its program */
};

/* One that keeps SIGKILL and SIGSTOP from process 1, the engine's, and the profile's. */
#define WALL_FILTERS 3

/* The filters follow, then the groups, and then the working directory, which ends in a NUL. */
struct wall_setup {
	uint32_t version;
	uint32_t uid, gid, group_count, umask;
	uint32_t maps_ids; /* the host gives only one id, which the wall knows as 0; map these two to it */
	uint32_t filter_lengths[WALL_FILTERS];
	uint32_t last_filter_listens; /* the agent is to tell the monitor of what it denies */
	uint32_t start_seconds;       /* how long wall-proxy waits for WALL_STARTED */
	uint32_t rlimits_set;         /* a bit for each */
	uint64_t rlimits[16][2];
	uint64_t bounding, effective, inheritable, permitted, ambient;
};

/*
 * What wall-proxy gets, from HELPER_FIRST_FD up. Its channel is the one of set-up, which it closes once the
 * process has started. Its request is a struct init_request.
 */
enum wall_proxy_fd {
	WALL_FD_SETUP,
	WALL_FD_SOCKET, /* the container's wall.sock: listening for the first process, and else connected */

	/* For the first process alone. */
	WALL_FD_LINK,
	WALL_FD_ENGINE_PIDFD,
	WALL_FD_ENGINE_LOG,
	WALL_FD_FROM_MONITOR, /* these two only in a sandbox or a box */
	WALL_FD_TO_MONITOR,
	WALL_FD_COUNT,
};

/* Queued to wall-proxy with a signal for the workload as its value. That way even SIGSTOP gets there. */
#define WALL_SIGNAL SIGRTMAX
#define WALL_SIGNAL_FOR_ALL 0x100
