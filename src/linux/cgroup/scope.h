/* The systemd manager: each container is a delegated transient scope. */
#pragma once

#include <sys/types.h>

#include "linux/cgroup/control_files.h"
#include "linux/cgroup/device_rules.h"

/* Whether systemd runs this host, and has a manager for the caller. */
bool scope_is_available(void);

/* `controllers` are those that the scope will have. */
_must_check_ int scope_locate(const char *cgroups_path, struct cgroup *cgroup, const char **controllers,
			      struct error *err);
_must_check_ int scope_start(struct cgroup *cgroup, const struct oci_config *config, cgroup_settings settings,
			     const struct device_policy *devices, pid_t pid, struct error *err);
_must_check_ int scope_update(const struct cgroup *cgroup, cgroup_settings settings, struct error *err);
_must_check_ int scope_stop(const struct cgroup *cgroup, struct error *err);

/* Moves the caller under the user's manager, from where it may put a child in the container's cgroup. */
_must_check_ int scope_adopt_caller(const struct cgroup *cgroup, struct error *err);
