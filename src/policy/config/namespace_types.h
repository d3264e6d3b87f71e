/* The kinds of namespace, and their names in a config and in the kernel. */
#pragma once

#include "libocispec/oci.h"

/* In the order of joining. The mount namespace is last, because after it the host's /proc is out of reach. */
enum namespace_index {
	NAMESPACE_USER,
	NAMESPACE_IPC,
	NAMESPACE_UTS,
	NAMESPACE_NETWORK,
	NAMESPACE_PID,
	NAMESPACE_CGROUP,
	NAMESPACE_TIME,
	NAMESPACE_MOUNT,
	NAMESPACE_COUNT,
};

struct namespace_type {
	const char *name; /* in a config */
	const char *file; /* in /proc/PID/ns */
	int flag;
};

extern const struct namespace_type namespace_types[NAMESPACE_COUNT];

/* The config's entry, or NULL. Its path is NULL or empty for a new namespace. */
const struct oci_namespace *config_namespace(const struct oci_config *config, enum namespace_index index);

/* Translates a container's uid or gid to the caller's user namespace. False if it is not mapped. */
bool id_outside(oci_id_mappings mappings, uint32_t id, uint32_t *outside);
