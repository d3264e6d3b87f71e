/* A config's resources as the cgroup files and values that set them. No I/O. */
#pragma once

#include "base/error.h"
#include "libocispec/oci.h"

struct cgroup_setting {
	const char *file, *value;
	const char *other_file, *other_value; /* for a kernel that lacks `file` */
	bool optional;                        /* not an error if the host lacks the file */
};
typedef OCI_LIST(struct cgroup_setting) cgroup_settings;

/* In the order of writing. A later setting of a file overrides an earlier one. */
_must_check_ int settings_for_v1(const struct oci_resources *resources, cgroup_settings *settings,
				 struct error *err);
_must_check_ int settings_for_v2(const struct oci_resources *resources, cgroup_settings *settings,
				 struct error *err);

/* "memory" for "memory.max". */
const char *setting_controller(const struct cgroup_setting *setting);

uint64_t cpu_weight_from_shares(uint64_t shares);
