/*
 * Under `userns`, the image and a box's files are reached only through id-mapped mounts. An overlay on those
 * shows the container's ids, and stores what it would store without a user namespace.
 */
#include "linux/rootfs/rootfs_steps.h"

#include "sys/syscalls.h"

int mapped_view_make(const struct rootfs *rootfs, int directory, bool recursive, int *view, struct error *err)
{
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP,
				  .userns_fd = (uint64_t)rootfs->plan->user_namespace,
				  .propagation = MS_SLAVE };

	*view = mount_clone(directory, recursive);
	if (*view < 0 || sys_mount_setattr(*view, AT_RECURSIVE, map) < 0)
		return fail_code(err, *view < 0 ? *view : errno, "cannot map its ids");
	return 0;
}
