/* From a config to what will run: the one path that `create` and `explain` share. */
#pragma once

#include "linux/cgroup/cgroup.h"
#include "policy/config/namespace_types.h"
#include "policy/profile/profile.h"
#include "runtime/state/state.h"

struct resolve_request {
	const char *state_root, *id;
	const char *bundle; /* absolute */
	const struct oci_config *config;
	const struct profile *profile;
	enum cgroup_choice cgroup_choice;
	bool no_pivot;
	bool explain_only; /* nothing will start, and the caller may lack privilege */
};

struct resolved {
	struct profile profile; /* with the config's annotations applied */
	struct rewritten rewritten;
	struct cgroup cgroup;
	const char *rootfs; /* absolute, without links */
	/* The namespaces that the config joins by path, as they were judged; -1 for the others. */
	int joined[NAMESPACE_COUNT];
	/* The container whose private network this one shares; its id is NULL if there is none. */
	struct state network_peer;
};

/* Refusals are not failures here: they are among the changes. */
_must_check_ int resolve(const struct resolve_request *request, struct resolved *resolved, struct error *err);

/* Returns the failure that `err` holds; but `explain` goes on without what it could not see, and notes it. */
_must_check_ int resolve_tolerate(const struct resolve_request *request, struct resolved *resolved,
				  struct error *err);
