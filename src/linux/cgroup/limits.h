/* Writing settings to a cgroup's files. */
#pragma once

#include "linux/cgroup/control_files.h"
#include "policy/config/cgroup_location.h"

/* The settings for the cgroup's version. */
_must_check_ int limits_translate(const struct cgroup *cgroup, const struct oci_resources *resources,
				  cgroup_settings *settings, struct error *err);
/* Switches to `other_file` where the kernel lacks `file`. True if anything changed. */
bool limits_choose_files(const struct cgroup *cgroup, cgroup_settings settings);
_must_check_ int limits_write(const struct cgroup *cgroup, cgroup_settings settings, struct error *err);
/* For memory.checkBeforeUpdate: refuses a limit below the usage, which on v2 would wake the OOM killer. */
_must_check_ int limits_check_usage(const struct cgroup *cgroup, const struct oci_memory *memory,
				    struct error *err);
