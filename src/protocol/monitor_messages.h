/*
 * A monitor's socket: SOCK_SEQPACKET, in the container's state directory. A monitor outlives an upgrade, so
 * the state records which version it speaks, and clients speak every version that was released. A request
 * has no answer unless one is named here. One that the monitor does not take gets MESSAGE_FAILED, and ends
 * the connection.
 */
#pragma once

#include "policy/policy.h"
#include "sys/channel.h"

#define MONITOR_NAME "agentbox-monitor"
#define MONITOR_SOCKET "monitor.sock"
#define MONITOR_VERSION 2

enum monitor_message {
	MONITOR_HELLO = 10, /* opens each connection; value: the version */

	/* From the runtime. */
	MONITOR_CREATED = 20,
	MONITOR_STARTED = 21,        /* starts the clocks */
	MONITOR_LISTENER = 22,       /* fd: the listener of a process's seccomp filter */
	MONITOR_SCRATCH = 23,        /* fd: a directory in the scratch space */
	MONITOR_GATEWAY = 24,        /* fd: a pidfd for the gateway */
	MONITOR_GATEWAY_EVENTS = 25, /* fd: its events */
	MONITOR_INIT_EXITED = 26,    /* from init's parent; value: the wait status */
	MONITOR_EXEC_STARTED = 27,   /* value: the pid; fd: a pidfd */
	MONITOR_EXEC_EXITED = 28,    /* on the same connection, which then closes; value: the wait status */

	/* From a sandbox's clients. */
	MONITOR_RUN = 40,    /* starts the command, and the clocks */
	MONITOR_WAIT = 41,   /* asks for the two answers below */
	MONITOR_SIGNAL = 42, /* value: a signal for the command */
	MONITOR_STOP = 43,   /* kills the container */

	/* Answers. */
	MONITOR_COMMAND_STOPPED = 60,
	MONITOR_REPORT = 61, /* the last; fd: the outcome as JSON (outcome.h) */
};

/* Version 1 takes datagrams with no MONITOR_HELLO, and knows only these three requests. */
#define MONITOR_V1_SOCKET "supervisor.sock"

enum monitor_v1_message {
	MONITOR_V1_STARTED = 2,
	MONITOR_V1_LISTENER = 11,
	MONITOR_V1_INIT_EXITED = 12,
};

/* What a monitor is started with. Its channel is then its first connection, and needs no MONITOR_HELLO. */
struct monitor_request {
	const char *state_root;
	const struct json *state; /* without the annotations */
	struct monitor_policy policy;
	oci_strings environment; /* a sandbox's: where the user's systemd is, to remove the scope */
};

enum monitor_descriptor {
	MONITOR_FD_SOCKET, /* listening */
	MONITOR_FD_INIT,   /* a pidfd */
	MONITOR_FD_AUDIT,

	/* Only for a sandbox. */
	MONITOR_FD_TO_INIT, /* init_messages.h; neither blocks */
	MONITOR_FD_FROM_INIT,
	MONITOR_FD_OWNER,       /* a connection that is waiting; the sandbox ends when it closes */
	MONITOR_FD_OWNER_PIDFD, /* the process at its other end */
	MONITOR_FD_ACTIVE_LOCK,
	MONITOR_FD_COUNT,
};

extern const struct schema monitor_request_schema;
