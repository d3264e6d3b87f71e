/* Everything that set-up needs, worked out beforehand. The container's process inherits it by clone. */
#pragma once

#include "policy/config/cgroup_location.h"
#include "policy/config/mount_options.h"
#include "policy/config/namespace_types.h"
#include "policy/policy.h"
#include "policy/process_plan.h"
#include "policy/profile/facts.h"

/* The directory of the container's NOTIFY_SOCKET, in /run and in its state directory. */
#define NOTIFY_DIRECTORY "notify"
#define NOTIFY_SOCKET_NAME NOTIFY_DIRECTORY "/notify.sock"

struct namespace_plan {
	int fresh;                    /* CLONE_NEW* flags */
	int joined[NAMESPACE_COUNT];  /* descriptors, or -1 */
	bool runtime_makes_network;   /* the fresh one, which must belong to private users */
	const struct oci_linux *spec; /* for id maps and time offsets */
};

struct mount_plan {
	const struct oci_mount *spec;
	const char *destination; /* clean, for comparing and for messages */
	const char *source;      /* absolute, for a bind */
	struct mount_options options;
	struct file_id judged_id; /* what the source must still be; zero if it was not judged */
	oci_strings pins;
	int id_mapping;  /* the user namespace of `volume-owner` or of `userns` to id-map it with, or -1 */
	bool for_engine; /* one of the policy's `engine_files`, and not of the config's mounts */
};

struct rootfs_plan {
	const char *path, *cwd;
	bool readonly, no_pivot;
	bool shares_mounts; /* it stays in the host's mount namespace */
	bool in_user_namespace, has_cgroup_namespace;
	int user_namespace;     /* that of `userns`, or -1 */
	struct private_ids ids; /* its ids */
	uint32_t propagation;
	const char *label; /* SELinux, if the host has it */
	OCI_LIST(struct mount_plan) mounts;
	const struct oci_linux *spec; /* for devices, masked and read-only paths */
	const struct policy *policy;
	const struct cgroup *cgroup;
};

struct plan {
	const struct policy *policy;
	const struct oci_config *config; /* the policy's, with its NOTIFY_SOCKET and socket activation */
	struct namespace_plan namespaces;
	struct rootfs_plan rootfs;
	struct process_plan process;
	/* Until `start`, init waits in a decoy network namespace, which the engine wires instead of the real
	 * one. */
	bool has_decoy_network;
	bool runtime_makes_decoy; /* while the child mounts; not if it must belong to the config's user
				     namespace */
};

struct plan_inputs {
	const struct policy *policy;
	const struct cgroup *cgroup;
	const char *bundle, *rootfs;
	const int *joined;                  /* one for each namespace */
	int shared_network;                 /* another container's private namespace, or -1 */
	int user_namespace;                 /* that of `userns`, or -1 */
	const struct source_facts *sources; /* for their owner mappings */
	bool starts_at_once;
	bool in_user_namespace, has_selinux; /* the caller and its host */
};

_must_check_ int plan_make(const struct plan_inputs *inputs, struct plan *plan, struct error *err);

/* Whether the runtime has work to do between the mounts and the change of root. */
bool plan_pauses_for_hooks(const struct oci_config *config);

/* The last bind mount at a clean path, or NULL. */
const struct mount_plan *plan_find_bind(const struct rootfs_plan *plan, const char *destination);

bool namespace_is_fresh(const struct namespace_plan *plan, enum namespace_index index);
bool namespace_is_entered(const struct namespace_plan *plan, enum namespace_index index);
