/* Device nodes, and the links in /dev. */
#include "linux/rootfs/rootfs_steps.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/syscalls.h"

struct device_node {
	const char *path;
	mode_t mode; /* with the type */
	unsigned major, minor;
	uid_t uid;
	gid_t gid;
};

static const struct device_node usual_nodes[] = {
	{ "/dev/null", S_IFCHR | 0666, 1, 3 }, { "/dev/random", S_IFCHR | 0666, 1, 8 },
	{ "/dev/full", S_IFCHR | 0666, 1, 7 }, { "/dev/tty", S_IFCHR | 0666, 5, 0 },
	{ "/dev/zero", S_IFCHR | 0666, 1, 5 }, { "/dev/urandom", S_IFCHR | 0666, 1, 9 },
};

static const struct {
	const char *name, *target;
} usual_links[] = {
	{ "fd", "/proc/self/fd" },       { "stdin", "/proc/self/fd/0" }, { "stdout", "/proc/self/fd/1" },
	{ "stderr", "/proc/self/fd/2" }, { "ptmx", "pts/ptmx" },
};

static bool is_node(int fd, const struct device_node *node)
{
	struct stat status;

	return fstat(fd, &status) == 0 && (status.st_mode & S_IFMT) == (node->mode & S_IFMT) &&
	       (S_ISFIFO(node->mode) || status.st_rdev == makedev(node->major, node->minor));
}

/* Looks for the device on the host, under the same path and then under udev's /dev/char or /dev/block. */
static int open_on_host(const struct device_node *node)
{
	const char *paths[] = { node->path,
				text_format("/dev/%s/%u:%u", S_ISBLK(node->mode) ? "block" : "char",
					    node->major, node->minor) };

	FOR_EACH_IN_ARRAY (path, paths) {
		_cleanup_close_ int fd = open(*path, O_PATH | O_CLOEXEC);

		if (fd >= 0 && is_node(fd, node))
			return fd_take(&fd);
	}
	return -ENODEV;
}

int device_open_null(const struct rootfs *rootfs)
{
	_cleanup_close_ int fd = root_resolve(&rootfs->root, "/dev/null", 0);

	return fd < 0 ? fd : is_node(fd, &usual_nodes[0]) ? fd_take(&fd) : -ENODEV;
}

static int bind_node(const struct rootfs *rootfs, const struct device_node *node, int dir, const char *name,
		     struct error *err)
{
	_cleanup_close_ int source = open_on_host(node);

	if (source < 0)
		return fail_code(err, source, "cannot find it on the host");
	if (mknodat(dir, name, S_IFREG | 0755, 0) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make the mount point");

	_cleanup_close_ int target = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (target < 0)
		return fail_errno(err, "cannot open the mount point");
	/* A read-only mount still allows writes to the device, but not chmod or chown of the host's node. */
	return mount_bind(source, target, rootfs->plan->policy->hardened ? MOUNT_ATTR_RDONLY : 0, err);
}

static int make_node(const struct rootfs *rootfs, const struct device_node *node, int dir, const char *name,
		     struct error *err)
{
	bool must_bind = rootfs->plan->in_user_namespace;
	struct statfs filesystem;

	if (!must_bind && rootfs->plan->policy->hardened && dir != rootfs->dev)
		must_bind = fstatfs(dir, &filesystem) < 0 || (filesystem.f_flags & ST_NODEV);
	if (must_bind && !S_ISFIFO(node->mode))
		return bind_node(rootfs, node, dir, name, err);

	if (mknodat(dir, name, node->mode, makedev(node->major, node->minor)) == 0) {
		const struct private_ids *ids = &rootfs->plan->ids;

		if ((node->uid || node->gid) && fchownat(dir, name, id_on_host(ids, node->uid),
							 id_on_host(ids, node->gid), AT_SYMLINK_NOFOLLOW) < 0)
			return fail_errno(err, "cannot set its owner");
		return 0;
	}
	if (errno != EEXIST && errno != EPERM)
		return fail_errno(err, "mknod");

	/* The image or a mount may have put anything under that name. Unless it is this device, cover it. */
	_cleanup_close_ int existing = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	return existing >= 0 && is_node(existing, node) ? 0 : bind_node(rootfs, node, dir, name, err);
}

static int add_node(const struct rootfs *rootfs, int dev, const struct device_node *node, struct error *err)
{
	const char *name = strrchr(node->path, '/') + 1;
	const char *parent_path = text_copy_part(node->path, (size_t)(name - node->path));
	bool in_dev = text_equal(parent_path, "/dev/");
	_cleanup_close_ int parent = in_dev ? -1 : root_make(&rootfs->root, parent_path, S_IFDIR);

	/* /dev/ptmx must be the container's own, whatever --privileged lists. */
	if (text_equal(node->path, "/dev/ptmx") || plan_find_bind(rootfs->plan, node->path))
		return 0;
	if (!in_dev && parent < 0)
		return fail_code(err, parent, "cannot create the device %s", node->path);
	if (make_node(rootfs, node, in_dev ? dev : parent, name, err) < 0)
		return fail_within(err, "cannot create the device %s", node->path);
	return 0;
}

static struct device_node node_from_config(const struct oci_device *device)
{
	mode_t type = device->type[0] == 'b' ? S_IFBLK : device->type[0] == 'p' ? S_IFIFO : S_IFCHR;

	return (struct device_node){
		.path = path_clean(device->path),
		.mode = type | (device->file_mode.set ? device->file_mode.value & ALLPERMS : 0666),
		.major = (unsigned)device->major.value,
		.minor = (unsigned)device->minor.value,
		.uid = (uid_t)device->uid.value,
		.gid = (gid_t)device->gid.value,
	};
}

static bool config_has_device(const struct rootfs_plan *plan, const char *path)
{
	FOR_EACH (device, plan->spec->devices)
		if (text_equal(path_clean(device->path), path))
			return true;
	return false;
}

static int add_links(const struct rootfs *rootfs, int dev, struct error *err)
{
	/* An image's own /dev/ptmx would not lead to the container's terminals. */
	if (dev != rootfs->dev)
		unlinkat(dev, "ptmx", 0);
	FOR_EACH_IN_ARRAY (link, usual_links)
		if (symlinkat(link->target, dev, link->name) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot link /dev/%s", link->name);
	if (access("/proc/kcore", F_OK) == 0 && symlinkat("/proc/kcore", dev, "core") < 0 && errno != EEXIST)
		return fail_errno(err, "cannot link /dev/core");
	return 0;
}

int devices_populate(const struct rootfs *rootfs, struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;

	/* A /dev that is a bind mount belongs to the host or to someone else, so add nothing to it. */
	if (plan_find_bind(plan, "/dev"))
		return 0;

	_cleanup_close_ int in_image = rootfs->dev < 0 ? root_make(&rootfs->root, "/dev", S_IFDIR) : -1;
	int dev = rootfs->dev < 0 ? in_image : rootfs->dev;

	if (dev < 0)
		return fail_code(err, dev, "cannot make /dev");
	FOR_EACH_IN_ARRAY (node, usual_nodes)
		if (!config_has_device(plan, node->path))
			TRY(add_node(rootfs, dev, node, err));
	FOR_EACH (device, plan->spec->devices) {
		struct device_node node = node_from_config(device);

		TRY(add_node(rootfs, dev, &node, err));
	}
	return add_links(rootfs, dev, err);
}

int rootfs_bind_console(const struct rootfs *rootfs, int terminal, struct error *err)
{
	_cleanup_close_ int target = -1;

	if (mount_open_target(rootfs, "/dev/console", "bind", S_IFREG, &target, err) < 0 ||
	    mount_bind(terminal, target, 0, err) < 0)
		return fail_within(err, "/dev/console");
	return 0;
}
