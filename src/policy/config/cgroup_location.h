/* Where a container's cgroup is. Recorded in the state before any of it is made. */
#pragma once

#include "libocispec/types.h"

enum cgroup_manager {
	CGROUP_DISABLED,
	CGROUP_FS,
	CGROUP_SYSTEMD,
};

struct cgroup_directory {
	const char *controllers; /* as in /proc/self/cgroup: "cpu,cpuacct", "name=systemd", or "" for v2 */
	const char *mount;       /* where the hierarchy is mounted on the host */
	const char *path;        /* the container's directory, under `mount` and starting with it */
};

struct cgroup {
	enum cgroup_manager manager;
	OCI_LIST(struct cgroup_directory) directories;
	const char *unit, *slice; /* systemd's */
	bool user_manager;
	const char *owner; /* a random tag that tells our directories from a namesake's */
	/* Not saved. The tag need not be read. */
	bool known_ours;
	/* Not saved. If set before cgroup_create, systemd kills the scope at this age. */
	uint64_t lifetime_usec;
};
