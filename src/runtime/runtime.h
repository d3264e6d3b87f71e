/* A container's life. This folder is the only code that knows in which order things happen. */
#pragma once

#include "runtime/decide.h"
#include "sys/task.h"

/* How the caller wants to be connected to a new process. */
struct attachment {
	const char *console_socket, *pid_file, *pidfd_socket;
	int passed_fds;  /* from 3 up */
	oci_strings env; /* additions, for socket activation */
	bool detach;
};

/* A process that we started, and so must reap or leave to the caller. */
struct child {
	struct task task;
	int channel;
	int terminal; /* the pty's master, unless a console socket took it */
	int notify;   /* our end of its NOTIFY_SOCKET, or -1 */

	/* Only for init. */
	struct task supervisor, gateway;
	struct outcome *outcome; /* NULL without a supervisor */
	int64_t released_us;
};

#define CHILD_INIT ((struct child){ TASK_INIT, -1, -1, -1, TASK_INIT, TASK_INIT })

void child_close(struct child *child);

/* What `sandbox` adds to `run`. */
struct sandboxing {
	struct root_recipe root;
	int statuses; /* a pipe, for the command's wait statuses */
};

struct create_request {
	struct resolve_request what;
	struct attachment attachment;
	const char *notify_socket; /* the service manager's */
	bool no_new_keyring;
	bool starts_at_once;
	struct sandboxing *sandboxing; /* or NULL */
};

/* With `starts_at_once`, also starts it. On failure nothing is left. */
_must_check_ int container_create(const struct create_request *request, struct container *container,
				  struct child *init, struct error *err);
/* The container must be locked. */
_must_check_ int container_start(struct container *container, struct error *err);

struct exec_request {
	struct oci_process process;
	struct attachment attachment;
	oci_strings cgroups;
	bool ignore_paused;
};

_must_check_ int container_exec(const struct container *container, const struct oci_config *config,
				const struct exec_request *request, struct child *child, struct error *err);

_must_check_ int container_signal(const struct container *container, int signal, bool all, struct error *err);

_must_check_ int container_kill_and_wait(const struct container *container, struct error *err);

/* Ends and removes whatever the state names. Safe to repeat. The container must be locked. */
_must_check_ int container_teardown(struct container *container, struct error *err);
/*
 * For init's parent, which alone knows how it ended. `wait_status` is negative if even that does not.
 * Returns whether a supervisor heard.
 */
bool container_report_exit(const struct container *container, int wait_status);
/* For the caller that created it: locks and tears down, unless someone else has deleted it. */
_must_check_ int container_finish(struct container *container, struct child *init, struct error *err);
/* An unknown id is no error if `force` is set. */
_must_check_ int container_delete(const char *state_root, const char *id, bool force, struct error *err);
