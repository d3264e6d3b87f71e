#pragma once

#include "libocispec/oci.h"

/* In the order of joining: the mount namespace is last because it takes the host's /proc away. */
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

/* The caller's number for an id in a container with these mappings; false if it has none. */
bool id_outside(oci_id_mappings mappings, uint32_t id, uint32_t *outside);
