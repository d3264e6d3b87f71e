/* Everything that set-up needs, worked out beforehand. The container's process inherits it by clone. */
#pragma once

#include "policy/config/cgroup_location.h"
#include "policy/config/mount_options.h"
#include "policy/config/namespace_types.h"
#include "policy/policy.h"
#include "policy/process_plan.h"

struct namespace_plan {
	int fresh;                    /* CLONE_NEW* flags */
	int joined[NAMESPACE_COUNT];  /* descriptors, or -1 */
	const struct oci_linux *spec; /* for id maps and time offsets */
};

struct mount_plan {
	const struct oci_mount *spec;
	const char *destination; /* clean, for comparing and for messages */
	const char *source;      /* absolute, for a bind */
	struct mount_options options;
	struct judged_source judged;
};

struct rootfs_plan {
	const char *path, *cwd;
	bool readonly, no_pivot;
	bool shares_mounts; /* has no mount namespace of its own or another's */
	bool in_user_namespace, has_cgroup_namespace;
	uint32_t propagation;
	const char *label; /* SELinux, if the host has it */
	OCI_LIST(struct mount_plan) mounts;
	const struct oci_linux *spec; /* for devices, masked and read-only paths */
	const struct policy *policy;
	const struct cgroup *cgroup;
};

struct plan {
	const struct oci_config *config;
	const struct policy *policy;
	struct namespace_plan namespaces;
	struct rootfs_plan rootfs;
	struct process_plan process;
	/* Init waits in a second, new network namespace for the engine to wire, and leaves it at `start`. */
	bool has_decoy_network;
};

struct plan_inputs {
	const struct oci_config *config; /* as the profile left it */
	const struct policy *policy;
	const struct cgroup *cgroup;
	const char *bundle, *rootfs;
	const int *joined;  /* one for each namespace */
	int shared_network; /* another container's private namespace, or -1 */
	bool no_pivot, starts_at_once;
	bool in_user_namespace, has_selinux; /* the caller and its host */
};

_must_check_ int plan_make(const struct plan_inputs *inputs, struct plan *plan, struct error *err);

/* Whether the runtime has work to do between the mounts and the change of root. */
bool plan_pauses_for_hooks(const struct oci_config *config);

/* The last bind mount at a clean path, or NULL. */
const struct mount_plan *plan_find_bind(const struct rootfs_plan *plan, const char *destination);

bool namespace_is_fresh(const struct namespace_plan *plan, enum namespace_index index);
bool namespace_is_entered(const struct namespace_plan *plan, enum namespace_index index);
