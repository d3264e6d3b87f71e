/* What the cloned process does, from its first instruction to execve. */
#pragma once

#include "linux/process/process.h"
#include "linux/seccomp/filter.h"
#include "policy/plan.h"
#include "runtime/state/state.h"

struct child_context {
	const struct container *container;
	const struct policy *policy;
	const struct oci_config *config;
	const struct namespace_plan *namespaces;
	const struct cgroup *cgroup;
	struct process process;
	struct filters filters;

	struct wall_launch
		*wall; /* NULL unless the process is to run behind a wall with a kernel of its own */

	const struct plan *plan; /* for init; NULL for `exec` */
	int start_socket;        /* where init waits for `start`; -1 to go straight on */
	int root;                /* for `exec` into a container without a mount namespace; else -1 */
	bool unprivileged_caller;
	struct pipe_pair init_stream; /* for a sandbox, whose first process becomes agentbox's init */
};

/* A listener goes to the runtime, which has to fetch it itself unless `sends_listener`. */
_must_check_ int child_load_filters(const struct filters *filters, bool sends_listener, int channel,
				    struct error *err);

_Noreturn void child_main(struct child_context *context, int channel);
