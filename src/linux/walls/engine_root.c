#include "linux/walls/engine_root.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "linux/rootfs/rootfs_steps.h"
#include "sys/mount_table.h"
#include "sys/syscalls.h"

/* The host's kernel shows itself in these. */
static const struct host_filesystem {
	const char *type;
	bool is_replaced;
} kernel_filesystems[] = {
	{ "proc", true },   { "sysfs", true }, { "devpts", true },
	{ "mqueue", true }, { "cgroup" },      { "cgroup2" },
};

static const struct host_filesystem *kernel_filesystem_of(const struct mount_entry *entry)
{
	FOR_EACH_IN_ARRAY (known, kernel_filesystems)
		if (text_equal(known->type, entry->type))
			return known;
	return NULL;
}

/*
 * A mount beneath it has no masks: a box keeps a copy of its root under /proc. That one must stay in the
 * namespace for its pins, so it is covered again.
 */
static int remove_from_view(const char *point)
{
	struct statx beneath;

	if (sys_unmount(point, UNMOUNT_DETACH | UNMOUNT_NOFOLLOW) < 0 ||
	    statx(AT_FDCWD, point, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &beneath) < 0)
		return negative_errno();
	if (!(beneath.stx_attributes & STATX_ATTR_MOUNT_ROOT))
		return 0;
	return (S_ISDIR(beneath.stx_mode) ? sys_mount("empty", point, "tmpfs", MS_RDONLY, NULL)
					  : sys_mount("/dev/null", point, NULL, MS_BIND, NULL)) < 0
		       ? negative_errno()
		       : 0;
}

/* The mounts below one that is removed go along, and are then no longer found. */
static int take_mount(const struct mount_entry *entry, shown_mounts *mounts)
{
	const struct host_filesystem *of_kernel = kernel_filesystem_of(entry);
	_cleanup_close_ int top = mount_entry_open(entry);
	struct statvfs filesystem;
	struct stat status;

	if (top == -ESTALE || top == -EACCES)
		return 0;
	if (top < 0 || fstat(top, &status) < 0 || fstatvfs(top, &filesystem) < 0)
		return top < 0 ? top : negative_errno();
	if (of_kernel)
		TRY(remove_from_view(entry->point));
	if (!of_kernel || (of_kernel->is_replaced && text_equal(entry->root, "/")))
		LIST_APPEND(*mounts, (struct shown_mount){ .destination = entry->point,
							   .kernel_type = of_kernel ? entry->type : NULL,
							   .top = of_kernel ? -1 : fd_take(&top),
							   .type = status.st_mode & S_IFMT,
							   .flags = filesystem.f_flag });
	return 0;
}

static int parents_first(const void *a, const void *b)
{
	return strcmp(((const struct mount_entry *)a)->point, ((const struct mount_entry *)b)->point);
}

int engine_root_list(shown_mounts *mounts, struct error *err)
{
	mount_table table;

	if (unshare(CLONE_NEWNS) < 0 || sys_mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return fail_errno(err, "cannot make a mount namespace");
	TRY(mount_table_read(&table, err));
	qsort(table.items, table.count, sizeof(*table.items), parents_first);
	FOR_EACH (entry, table) {
		int result = take_mount(entry, mounts);

		if (result < 0)
			return fail_code(err, result, "the mount at %s", entry->point);
	}
	return 0;
}

int engine_root_attach(int tree, const char *path, struct error *err)
{
	_cleanup_(root_close) struct root root = ROOT_INIT;
	struct stat status;

	TRY(root_open(".", &root, err));

	_cleanup_close_ int target =
		fstat(tree, &status) < 0
			? negative_errno()
			: root_make(&root, path, S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG);

	return target < 0 ? fail_code(err, target, "cannot make %s", path) : mount_attach(tree, target, err);
}

int engine_root_make(struct error *err)
{
	_cleanup_close_ int root = -1, old_root = open("/", O_PATH | O_CLOEXEC),
			    workload = mount_clone(old_root, true),
			    null = open("/dev/null", O_PATH | O_CLOEXEC), own_null = mount_clone(null, false);

	if (workload < 0 || own_null < 0)
		return fail_code(err, workload < 0 ? workload : own_null,
				 "cannot bind the root and /dev/null");
	TRY(mount_new("tmpfs", "engine", strings_split("mode=755 size=16m", " "), MOUNT_ATTR_NOSUID, &root,
		      err));
	TRY(mount_attach(root, old_root, err));
	if (fchdir(root) < 0 || mkdir("tmp", 0755) < 0)
		return fail_errno(err, "cannot enter its root");
	TRY(engine_root_attach(workload, ENGINE_ROOTFS, err));
	return engine_root_attach(own_null, "/dev/null", err);
}

int engine_root_enter(struct error *err)
{
	if (syscall(SYS_pivot_root, ".", ".") < 0 || sys_unmount(".", UNMOUNT_DETACH) < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot change to its root");
	return 0;
}
