/* From a config to a policy: the one path that `create` and `explain` share. */
#pragma once

#include "host/inspect.h"
#include "linux/cgroup/cgroup.h"
#include "policy/config/namespace_types.h"
#include "runtime/state/state.h"

struct decision_request {
	const char *state_root, *id;
	const char *bundle; /* absolute */
	const struct oci_config *config;
	const struct profile *profile;
	struct caller_facts caller;
	enum cgroup_choice cgroup_choice;
	bool explain_only; /* nothing will start, and the caller may lack privilege */
};

/* The policy, and the things on this host that it was judged by. */
struct decision {
	struct policy policy;
	struct cgroup cgroup;
	const char *rootfs;                 /* absolute, without links */
	const struct source_facts *sources; /* NULL under the `oci` profile */
	/* The namespaces that the config joins by path, as they were judged; -1 for the others. */
	int joined[NAMESPACE_COUNT];
	/* The container whose private network this one shares; its id is NULL if there is none. */
	struct state network_peer;
	struct held_users users;
	struct state users_peer; /* whose user namespace that is, unless it is reserved */
};

/* Refusals are not failures here: they are among the policy's changes. */
_must_check_ int policy_decide(const struct decision_request *request, struct decision *decision,
			       struct error *err);

/* peers.c: who else has the namespaces that the config joins. Fills in the two peers. */
_must_check_ int peers_inspect(struct inspection *inspection, struct decision *decision, struct facts *facts,
			       struct error *err);
