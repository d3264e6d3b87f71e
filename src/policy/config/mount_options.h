/* A mount's option strings, turned into attributes. Later options override earlier ones. */
#pragma once

#include "base/error.h"
#include "libocispec/oci.h"

/* MOUNT_ATTR_* bits, as mount_setattr takes them. */
struct mount_attributes {
	uint64_t set, clear;
};

struct mount_options {
	bool bind, recursive, remount, copy_up;
	bool idmap, idmap_recursive;
	bool has_flags;                    /* a non-recursive option set ro, suid, dev, exec or atime */
	struct mount_attributes top, tree; /* for the mount alone; for it and all mounts below */
	oci_ids propagation;               /* MS_PRIVATE and the like, with MS_REC, in order */
	oci_strings filesystem;            /* KEY or KEY=VALUE, for the filesystem to read */
};

void mount_options_parse(const struct oci_mount *mount, struct mount_options *options);
bool mount_options_readonly(const struct mount_options *options);

/* MS_* for a name such as "rprivate"; 0 for any other text. */
uint32_t mount_propagation_flags(const char *name);
oci_strings mount_option_names(void);
