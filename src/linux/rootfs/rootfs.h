/* Builds the container's filesystem. The order is: the root, the mounts, the hooks, enter, the console, seal.
 */
#pragma once

#include "policy/plan.h"
#include "sys/file.h"
#include "sys/root.h"

struct engine_file {
	const struct mount_plan *mount;
	int tree; /* detached */
};

struct rootfs {
	const struct rootfs_plan *plan;
	struct root root;
	int channel;              /* to the runtime, which opens the files that this process may not */
	int dev;                  /* the tmpfs that we mounted on /dev, or -1 */
	int scratch;              /* the profile's tmpfs, or -1 */
	int box;                  /* a box's directory, or -1 */
	int empty;                /* the tmpfs that masks directories, or -1 */
	const char *scratch_name; /* the source of its mounts */
	const char *hosts;        /* the original /etc/hosts, if it is to be rewritten */
	OCI_LIST(int) readonly_at_last;
	OCI_LIST(struct engine_file) engine_files;
};

#define ROOTFS_INIT(rootfs_plan, parent)             \
	((struct rootfs){ .plan = (rootfs_plan),     \
			  .root = ROOT_INIT,         \
			  .channel = (parent),       \
			  .dev = -1,                 \
			  .box = -1,                 \
			  .scratch = -1,             \
			  .scratch_name = "scratch", \
			  .empty = -1 })

void rootfs_close(struct rootfs *rootfs);

/*
 * With `approached`, the working directory is the image already, and is opened as ".". Root in a user
 * namespace may lack the permission to reach the image by its path.
 */
_must_check_ int rootfs_make_root(struct rootfs *rootfs, bool approached, struct error *err);
/* In the container's network namespace, which sysfs describes. */
_must_check_ int rootfs_add_mounts(struct rootfs *rootfs, struct error *err);
/* Makes the root the working directory, where createContainer hooks expect it. */
_must_check_ int rootfs_visit(const struct rootfs *rootfs, struct error *err);
_must_check_ int rootfs_enter(struct rootfs *rootfs, struct error *err);
_must_check_ int rootfs_bind_console(const struct rootfs *rootfs, int terminal, struct error *err);
/* Applies the masked paths and everything that is to be read-only. Nothing can be added afterwards. */
_must_check_ int rootfs_seal(struct rootfs *rootfs, struct error *err);

/* After that, when nothing will follow an image's link any more: mounts a WebAssembly engine's root. */
_must_check_ int wasm_root_make(const struct rootfs *rootfs, struct error *err);
/* For each process: changes to that root. Gives the container's own, and a directory for the module. */
_must_check_ int wasm_root_enter(bool is_first, struct root *container, int *modules, struct error *err);

/* Before the container's process is made: mounts the scratch space on the root, in the engine's namespace. */
_must_check_ int engine_scratch_mount(const struct rootfs_plan *plan, const char *id, struct error *err);
/* Safe to repeat, and after a mount that was cut short. */
_must_check_ int engine_scratch_unmount(const char *rootfs, const char *id, struct error *err);

/* For `exec`: replaces the mount namespace, if a mapping of `volume-owner`'s would hinder this user.
 * `user_namespace` is that of `userns`, or -1. */
void unmapped_view_choose(const struct policy *policy, const char *bundle, const struct oci_user *user,
			  int user_namespace, int *namespace);

/* With O_PATH, and only if it is still the file that the profile judged. */
_must_check_ int bind_open_source(const struct mount_plan *mount, int *source, struct error *err);
/* A detached copy of a bind's source. `user_namespace` is for an id-mapped one, and otherwise -1. */
_must_check_ int bind_clone_source(const struct mount_plan *mount, int user_namespace, int *tree,
				   struct error *err);

/* The id of the mount at a host path; 0 if it cannot be told. */
uint64_t rootfs_mount_id(const char *path);
