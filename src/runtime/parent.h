/* The runtime's side of child.c: the steps that `create`, `start` and `exec` share. */
#pragma once

#include "protocol/setup_messages.h"
#include "runtime/child.h"
#include "runtime/runtime.h"

_must_check_ int attachment_check(const struct attachment *attachment, const struct oci_process *process,
				  struct error *err);

/* The child waits until child_finish_namespaces. Closes `cgroup_fd`. */
_must_check_ int child_spawn(struct child_context *context, int cgroup_fd, struct child *child,
			     struct error *err);
/* Bounds each wait on the channel: a workload can SIGSTOP a process that has joined its pid namespace. */
_must_check_ int child_limit_wait(const struct child *child, struct error *err);
/* Whether init is such a process. Not if it runs hooks, which may take any time. */
bool init_needs_deadline(const struct oci_config *config);
/* Returns when the child is in every namespace or on its way, and `child` is the final process. */
_must_check_ int child_finish_namespaces(const struct child_context *context, struct child *child,
					 struct error *err);
/* Takes the terminal if there is one. `message` is the one last received, and ends as SETUP_READY. */
_must_check_ int child_await_ready(const struct child_context *context, const struct attachment *attachment,
				   struct child *child, struct message *message, struct error *err);
/* Tells the caller's pid file and pidfd socket. */
_must_check_ int child_announce(const struct attachment *attachment, const struct task *task,
				const char *role, struct error *err);
/* Lets the process run its program, and returns when it has. `init_program` is for a sandbox, or -1. */
_must_check_ int child_release(const struct container *container, const struct oci_config *config,
			       const struct child *child, int init_program, struct error *err);

/* Sends init the mount that it could not make itself. */
_must_check_ int child_serve_mount(const struct plan *plan, const struct child *init, int index,
				   struct error *err);

/* The second half of `start`, which `run` and `sandbox` share. Unlocks the container. */
_must_check_ int container_release_init(struct container *container, const struct policy *policy,
					const struct child *init, int init_program, struct error *err);
