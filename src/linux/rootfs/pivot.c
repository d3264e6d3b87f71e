/* Makes the assembled filesystem the process's root, with pivot_root or chroot. */
#include "linux/rootfs/rootfs_steps.h"

#include "base/list.h"
#include "base/text.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

/* pivot_root(".", ".") stacks the old root on the new one, so the image needs no directory to hold it. */
static int pivot(const struct rootfs *rootfs)
{
	_cleanup_close_ int old_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (old_root < 0 || fchdir(rootfs->root.fd) < 0)
		return negative_errno();
	if (rootfs->plan->propagation & MS_SHARED)
		TRY(mount_propagate(old_root, MS_SLAVE));
	if (syscall(SYS_pivot_root, ".", ".") < 0)
		return negative_errno();
	/* Make the old root's mounts slaves, or unmounting them would propagate to the host. */
	if (rootfs->plan->propagation & MS_SHARED)
		TRY(mount_propagate(old_root, MS_SLAVE | MS_REC));
	return sys_unmount(".", UNMOUNT_DETACH) < 0 ? negative_errno() : 0;
}

/*
 * The kernel lets a user namespace mount a new, unmasked proc or sysfs as long as a fully visible one is in
 * the mount namespace. chroot leaves the host's there, so remove them.
 */
static int remove_host_kernel_mounts(const struct rootfs_plan *plan)
{
	char *table;

	TRY(procfs_read("self/mounts", &table));

	oci_strings lines = strings_split(table, "\n");

	FOR_EACH (line, lines) {
		oci_strings fields = strings_split(*line, " ");

		if (fields.count < 3 ||
		    (!text_equal(fields.items[2], "proc") && !text_equal(fields.items[2], "sysfs")))
			continue;

		const char *path = text_unescape_octal(fields.items[1]);

		if (path_within(path, plan->path) || sys_mount(NULL, path, NULL, MS_SLAVE | MS_REC, NULL) < 0)
			continue;
		/* A mount inherited into a user namespace is locked against unmounting, so cover it. */
		if (sys_unmount(path, UNMOUNT_DETACH) < 0 && sys_mount("tmpfs", path, "tmpfs", 0, NULL) < 0)
			return negative_errno();
	}
	return 0;
}

/* For --no-pivot: pivot_root fails on a host that runs from its initramfs. */
static int move_over_root(const struct rootfs *rootfs)
{
	TRY(remove_host_kernel_mounts(rootfs->plan));
	if (fchdir(rootfs->root.fd) < 0 || sys_mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		return negative_errno();
	return 0;
}

int rootfs_visit(const struct rootfs *rootfs, struct error *err)
{
	return fchdir(rootfs->root.fd) < 0 ? fail_errno(err, "cannot change to the root filesystem") : 0;
}

int rootfs_enter(struct rootfs *rootfs, struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;
	int result;

	fd_close(&rootfs->scratch);
	if (plan->shares_mounts)
		result = fchdir(rootfs->root.fd) < 0 || chroot(".") < 0 ? negative_errno() : 0;
	else
		result = plan->no_pivot ? move_over_root(rootfs) : pivot(rootfs);
	if (result == 0 && chdir("/") < 0)
		result = negative_errno();
	return result < 0 ? fail_code(err, result, "cannot change to the container's root") : 0;
}
