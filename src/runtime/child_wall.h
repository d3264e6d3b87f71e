/*
 * The child's last steps under a wall with a kernel of its own. It never becomes the workload: it starts the
 * wall's engine, if it is the container's first process, and becomes wall-proxy.
 */
#pragma once

#include "linux/seccomp/wall_filters.h"
#include "linux/walls/microvm.h"
#include "runtime/child.h"

struct wall_launch {
	struct wall_filters filters;
	int proxy_program;
	int socket;  /* the container's wall.sock */
	int request; /* made by the child */

	/* For the first process alone. */
	int engine_program, init_program;
	int procfs;
	struct microvm vm;
};

#define WALL_LAUNCH_INIT                             \
	((struct wall_launch){ .proxy_program = -1,  \
			       .socket = -1,         \
			       .request = -1,        \
			       .engine_program = -1, \
			       .init_program = -1,   \
			       .procfs = -1,         \
			       .vm = MICROVM_INIT })

/* wall_launch.c: in the runtime. */

void wall_launch_close(struct wall_launch *launch);
/* For `create`: the first changes nothing on the host, and the second makes the socket. */
_must_check_ int wall_launch_open(const struct policy *policy, struct wall_launch *launch, struct error *err);
_must_check_ int wall_launch_listen(const struct container *container, struct wall_launch *launch,
				    struct error *err);
/* For `exec`. */
_must_check_ int wall_launch_join(const struct container *container, const struct policy *policy,
				  struct wall_launch *launch, struct error *err);

/* child_wall.c: in the child, in this order. */

/* Before the change of root: what the engine needs of the host's. */
_must_check_ int wall_take_host_files(const struct child_context *context, struct error *err);
/* Finds the program, and closes the host's descriptors. */
_must_check_ int wall_prepare(struct child_context *context, int channel, int private_network,
			      struct error *err);
/* Returns only on failure, with `*channel` renumbered and open. */
_must_check_ int wall_start(struct child_context *context, int *channel, struct error *err);

/* wall_engine.c: forks the engine. `link` is the agent's end, and `log` takes what the engine prints. */
_must_check_ int wall_engine_start(const struct child_context *context, int channel, int link, int log,
				   struct task *engine, struct error *err);
