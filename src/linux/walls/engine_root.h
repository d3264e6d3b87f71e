/*
 * Where the engine of a wall runs: in a mount namespace of its own inside the container, whose root holds the
 * container's finished root and little else. These are called in this order, by a child with every
 * capability.
 */
#pragma once

#include <sys/statvfs.h>

#include "linux/process/process.h"

#define ENGINE_ROOTFS "/rootfs"
#define ENGINE_NOBODY 65534

/* A mount that the workload would see, were it on the host's kernel. */
struct shown_mount {
	const char *destination;
	const char *kernel_type; /* proc, sysfs, devpts or mqueue, which the wall has its own of; else NULL */
	int top;                 /* -1 for those */
	mode_t type;
	unsigned long flags; /* as statvfs gives them */
};
typedef OCI_LIST(struct shown_mount) shown_mounts;

/* Enters the namespace, and takes the host's kernel filesystems out of it. Parents come first, from "/" on.
 */
_must_check_ int engine_root_list(shown_mounts *mounts, struct error *err);
/* Makes it, with /dev/null, as the working directory. */
_must_check_ int engine_root_make(struct error *err);
/* Attaches a detached mount in it, and makes the way there. */
_must_check_ int engine_root_attach(int tree, const char *path, struct error *err);
_must_check_ int engine_root_enter(struct error *err);

/* engine_users.c */

/* Whether the caller's user namespace maps this user and group. Without 0, a wall knows the caller's ids as
 * 0. */
bool engine_has_id(uint32_t id);
/* Becomes root of a user namespace below the container's, with the same ids. */
_must_check_ int engine_users_enter(const struct process *process, struct error *err);
