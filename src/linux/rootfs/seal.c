/* Read-only, masked and pinned paths, and the root's own flags. */
#include "linux/rootfs/rootfs_steps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/syscalls.h"

static const struct mount_attributes readonly = { .set = MOUNT_ATTR_RDONLY };

static int make_mount_readonly(int mount, struct error *err)
{
	int result = mount_change(mount, readonly, false);
	struct statfs after;

	if (result < 0 || fstatfs(mount, &after) < 0)
		return fail_code(err, result ?: errno, "mount_setattr");
	return after.f_flags & ST_RDONLY ? 0 : fail(err, EIO, "it is still writable");
}

static int make_path_readonly(struct rootfs *rootfs, int target, struct error *err)
{
	if (mount_is_root(rootfs, target))
		return make_mount_readonly(target, err);
	return mount_bind(target, target, MOUNT_ATTR_RDONLY, err);
}

/* One empty, read-only tmpfs is bound over every masked directory. */
static int mask_directory(struct rootfs *rootfs, int target, struct error *err)
{
	oci_strings parameters = STRINGS("ro");

	if (rootfs->empty >= 0)
		return fd_same_file(target, rootfs->empty) ? 0 : mount_bind(rootfs->empty, target, 0, err);
	TRY(mount_new("tmpfs", "tmpfs", mount_with_label(rootfs, parameters), MOUNT_ATTR_RDONLY,
		      &rootfs->empty, err));
	return mount_attach(rootfs->empty, target, err);
}

static int mask(struct rootfs *rootfs, int target, struct error *err)
{
	struct stat status;

	if (fstat(target, &status) < 0)
		return fail_errno(err, "cannot examine it");
	if (S_ISDIR(status.st_mode))
		return mask_directory(rootfs, target, err);

	_cleanup_close_ int null = device_open_null(rootfs);

	if (null < 0)
		return fail(err, ENODEV, "the container's /dev/null is missing or is not the null device");
	return fd_same_file(target, null) ? 0 : mount_bind(null, target, 0, err);
}

static int children_first(const void *a, const void *b)
{
	return strcmp(*(const char *const *)b, *(const char *const *)a);
}

static int pin(struct rootfs *rootfs, const struct root *volume, const char *path, struct error *err)
{
	_cleanup_close_ int target = root_resolve_without_links(volume, path, O_NOFOLLOW);
	struct stat status;

	if (path_is_absent(target))
		return 0;
	if (target < 0 || fstat(target, &status) < 0)
		return fail_code(err, target < 0 ? target : errno, "cannot examine it");
	return S_ISDIR(status.st_mode) ? mask_directory(rootfs, target, err)
				       : mount_bind(target, target, 0, err);
}

int pins_make(struct rootfs *rootfs, const struct root *covered, oci_strings pins, struct error *err)
{
	if (!pins.items)
		return 0;
	LIST_UNSHARE(pins);
	qsort(pins.items, pins.count, sizeof(*pins.items), children_first);
	FOR_EACH (path, pins)
		if ((path == pins.items || !text_equal(path[-1], *path)) &&
		    pin(rootfs, covered, *path, err) < 0)
			return fail_within(err, "cannot pin %s", *path + 1);
	return 0;
}

/*
 * The kernel refuses to rename or remove what is a mount point anywhere in the namespace, even in a mount
 * that is covered. So the pins go in `tree`, and a copy without them goes on top: in that one, files can
 * still be renamed and linked from one directory to another.
 */
int mount_pin(struct rootfs *rootfs, const struct mount_plan *mount, int *tree, struct error *err)
{
	oci_strings pins = mount->pins;

	if (!pins.items)
		return 0;

	_cleanup_(root_close) struct root covered = { .fd = fd_take(tree) };
	int result = *tree = mount_clone(covered.fd, true);

	if (result < 0 || (result = mount_propagate(covered.fd, MS_PRIVATE | MS_REC)) < 0)
		return fail_code(err, result, "cannot bind it again");
	TRY(pins_make(rootfs, &covered, pins, err));
	return mount_attach(*tree, covered.fd, err);
}

static int for_each_path(struct rootfs *rootfs, oci_strings paths, const char *what,
			 int (*action)(struct rootfs *, int, struct error *), struct error *err)
{
	FOR_EACH (path, paths) {
		_cleanup_close_ int target = root_resolve(&rootfs->root, *path, 0);

		if (target == -ENOENT || target == -ENOTDIR)
			continue;
		if (target < 0)
			return fail_code(err, target, "%s %s", what, *path);
		if (action(rootfs, target, err) < 0)
			return fail_within(err, "%s %s", what, *path);
	}
	return 0;
}

int rootfs_seal(struct rootfs *rootfs, struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;
	_cleanup_close_ int trust = -1;

	if (plan->policy->secrets.list.count > 0)
		TRY(trust_mount(rootfs, &trust, err));
	FOR_EACH (tmpfs, rootfs->readonly_at_last)
		if (make_mount_readonly(*tmpfs, err) < 0)
			return fail_within(err, "cannot make a tmpfs read-only");
	if (plan->readonly && make_mount_readonly(rootfs->root.fd, err) < 0)
		return fail_within(err, "cannot make the root read-only");
	TRY(for_each_path(rootfs, plan->spec->readonly_paths, "cannot protect", make_path_readonly, err));
	TRY(for_each_path(rootfs, plan->spec->masked_paths, "cannot mask", mask, err));
	if (trust >= 0)
		TRY(trust_fill(rootfs, trust, err));

	/* Set the root's propagation last, because nothing can be bound from an unbindable mount. */
	int result = plan->propagation & (MS_SHARED | MS_SLAVE | MS_UNBINDABLE)
			     ? mount_propagate(rootfs->root.fd, plan->propagation)
			     : 0;

	return result < 0 ? fail_code(err, result, "cannot apply linux.rootfsPropagation") : 0;
}
