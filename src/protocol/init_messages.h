/*
 * The stream between a sandbox's monitor and its init. Init is inside, so the monitor believes nothing that
 * it says beyond how a command ended, and keeps the clocks itself. When the stream closes, init exits.
 * Both ends are always of one build.
 *
 * The way back from init is a pipe, which cannot carry descriptors: closing one that the workload had
 * prepared, such as a lingering TCP socket, would put the monitor to sleep.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "sys/helper.h"

#define INIT_NAME "agentbox-init"

/* The pipe from the monitor, in a box a one-way socket, is init's channel. The pipe back is its only other
 * one. */
#define INIT_FROM_MONITOR HELPER_CHANNEL
#define INIT_TO_MONITOR HELPER_FIRST_FD

#define BOX_MAX_COMMANDS 256

enum init_message_type {
	/* To init. */
	INIT_RUN = 1,    /* start the command; in a box, it comes with its launch socket */
	INIT_SIGNAL = 2, /* value: a signal for the command */
	/* To a box's init. */
	INIT_KILL = 3,        /* the command, and all that it has started; answer: INIT_KILLED */
	INIT_MEASURE = 4,     /* answer: INIT_MEASURED */
	INIT_PAUSE = 5,       /* value: 1 to stop every process, 0 to continue them; answer: INIT_PAUSED */
	INIT_FIND_WRITER = 6, /* answer: INIT_WRITER */

	/* From init. */
	INIT_START_FAILED = 11, /* value: the errno; there is no command */
	INIT_EXEC_FAILED = 12,  /* value: the errno; INIT_EXITED follows */
	INIT_STOPPED = 13,      /* the command has been stopped by a signal */
	INIT_EXITED = 14,       /* value: its wait status */
	/* From a box's init. */
	INIT_KILLED = 15, /* value: 1 if it is sure that it found them all */
	INIT_MEASURED = 16,
	INIT_PAUSED = 17, /* value: as it was asked */
	INIT_WRITER = 18, /* command: the one whose processes have written most, or 0 */
	/* From the agent of a microVM. */
	INIT_DENIED = 19,    /* value: the number of a system call; command: whose it was, or 0 */
	INIT_MET_LIMIT = 20, /* value: an enum init_limit */

	/* On a launch socket, from the command's process, which may also send INIT_START_FAILED or
	 * INIT_EXEC_FAILED. */
	INIT_TERMINAL = 21,   /* with the pty's master; it then waits for a byte */
	INIT_CWD_FAILED = 22, /* value: the errno */
	INIT_PID = 23,        /* if the request asks for it; value: the pid in the box */
};

enum init_limit {
	INIT_LIMIT_MEMORY,
	INIT_LIMIT_PIDS,
};

struct init_message {
	int32_t type, value;
	union {
		uint64_t cpu_us; /* with INIT_EXITED and INIT_MEASURED: of all the command's processes */
		uint64_t count;  /* with INIT_MET_LIMIT */
	};
	uint64_t command; /* in a box, its number, from 1 up */
};

/*
 * A box's client puts a command on a SOCK_SEQPACKET pair, the launch socket, and sends the other end through
 * the monitor. Each packet is an int32_t with a descriptor: the number that the command gets it under, or at
 * last INIT_LAUNCH_REQUEST with a file that holds the request. A box outlives an upgrade, so these packets,
 * the answers and the request are part of MONITOR_VERSION.
 */
#define INIT_COMMAND_FDS 5
#define INIT_LAUNCH_REQUEST (-1)

/* What a command runs. Any but the first is built into init, so that an image needs no tools for it. */
enum init_program {
	INIT_PROGRAM_EXECVE = 0,
	/* These two speak copy_stream.h. */
	INIT_PROGRAM_PACK = 1,   /* SOURCE: writes it to stdout */
	INIT_PROGRAM_UNPACK = 2, /* DESTINATION NAME: reads it from stdin, and answers on stdout */
	/*
	 * OPERATION PATH [ARGUMENT]: exits with 0 or an errno. An entry is "MODE SIZE MTIME UID GID", a path
	 * and a link's target, each ending in a NUL; the numbers are decimal, and MTIME is in seconds.
	 *
	 *     read PATH               a regular file, to stdout
	 *     write PATH              from stdin, making its parents; replaces the file only if a byte then
	 *                             comes on INIT_FILE_COMMIT_FD
	 *     stat PATH               its entry, to stdout; a link is not followed
	 *     list PATH DEPTH         the entries below it, with paths relative to it
	 *     mkdir PATH              with its parents
	 *     move PATH NEW           making the parents of NEW
	 *     remove PATH             with all below it
	 *     watch PATH DEPTH        for each change its kind and a relative path, each ending in a NUL:
	 * first "ready", then create, write, remove, rename or chmod
	 */
	INIT_PROGRAM_FILE = 3,
};

#define INIT_FILE_COMMIT_FD 3
/* Of a file that is being written, or whose writer was killed. */
#define FILE_TEMPORARY_PREFIX ".agentbox-write-"
/* Ahead of the operation, it has relative paths start at HOME, which for an image only the box knows. */
#define INIT_FILE_AT_HOME "--home"

/*
 * A request starts with this. A path, the arguments and the variables follow, each ending in a NUL. It is not
 * JSON, so that init needs no parser. A sandbox's request has the program's path, and a launch's has the
 * working directory. A box's init gets no arguments, and the directory and variables that each command starts
 * from.
 */
struct init_request {
	uint32_t has_terminal;
	uint32_t argument_count, variable_count;
	uint32_t program; /* an enum init_program */
	uint32_t tells_pid;
};

/* A new file in memory, or a negative errno. This fills in the header's counts. */
_must_check_ int init_request_write(struct init_request header, const char *path, char *const *argv,
				    char *const *envp);

/*
 * Each process of a box's command is marked by its hard RLIMIT_LOCKS, which is this plus the command's
 * number. Children inherit that limit, a filter keeps them from changing it, and the kernel no longer gives
 * it any effect.
 */
#define COMMAND_MARK_BASE (UINT64_C(1) << 40)
#define COMMAND_MARK_LOWERED UINT64_MAX
#define COMMAND_MARK_ROW "Max file locks"

/* From the text of /proc/PID/limits. 0 for a process that no command started. */
static inline uint64_t command_of_limits(const char *text, const char *row)
{
	const char *field = strstr(text, row);

	if (!field)
		return 0;
	field += strlen(row);
	field += strspn(field, " ");
	field += strcspn(field, " "); /* the soft limit */

	char *end;
	uint64_t hard = strtoull(field, &end, 10);

	return end == field ? 0 : hard > COMMAND_MARK_BASE ? hard - COMMAND_MARK_BASE : COMMAND_MARK_LOWERED;
}

/* Whether init may send that: one of its types, with an errno or the wait status of an ended process. */
bool init_message_is_valid(const struct init_message *message);
