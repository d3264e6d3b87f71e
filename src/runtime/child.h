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

	const struct plan *plan; /* for init; NULL for `exec` */
	int start_socket;        /* where init waits for `start`; -1 to go straight on */
	int root;                /* for `exec` into a container without a mount namespace; else -1 */
	bool unprivileged_caller;
	struct pipe_pair init_stream; /* for a sandbox, whose first process becomes agentbox's init */
};

_Noreturn void child_main(struct child_context *context, int channel);
