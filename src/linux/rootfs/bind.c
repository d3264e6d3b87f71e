#include "linux/rootfs/rootfs_steps.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "protocol/setup_messages.h"
#include "sys/syscalls.h"

#define ATTRIBUTES_RESTRICTING (MOUNT_ATTR_RDONLY | ATTRIBUTES_INERT | MOUNT_ATTR_NOSYMFOLLOW)

int bind_open_source(const struct mount_plan *mount, int *source, struct error *err)
{
	_cleanup_close_ int fd =
		open(mount->source, O_PATH | O_CLOEXEC | (mount->options.source_nofollow ? O_NOFOLLOW : 0));
	struct file_id found;

	if (fd < 0 || fd_identify(fd, &found) < 0)
		return fail_errno(err, "cannot open the source");
	if (mount->judged_id.inode != 0 && !file_id_equal(found, mount->judged_id))
		return fail(err, ESTALE, "the source has changed since the profile judged it");
	*source = fd_take(&fd);
	return 0;
}

int bind_clone_source(const struct mount_plan *mount, int user_namespace, int *tree, struct error *err)
{
	_cleanup_close_ int source = -1;

	TRY(bind_open_source(mount, &source, err));

	_cleanup_close_ int clone = mount_clone(source, mount->options.recursive);
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)user_namespace };

	if (clone < 0)
		return fail_code(err, clone, "cannot bind the source");
	if (user_namespace >= 0 &&
	    sys_mount_setattr(clone, mount->options.idmap_recursive ? AT_RECURSIVE : 0, map) < 0)
		return fail_errno(err,
				  "cannot map its ids, which needs root and a filesystem that supports it");
	*tree = fd_take(&clone);
	return 0;
}

static int ask_runtime_for_source(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
				  struct error *err)
{
	_cleanup_(message_close) struct message reply = MESSAGE_INIT;

	TRY(channel_send(rootfs->channel, SETUP_WANT_MOUNT, (int)(mount - rootfs->plan->mounts.items), -1,
			 err));
	TRY(channel_expect(rootfs->channel, SETUP_MOUNT, &reply, err));
	*tree = fd_take(&reply.fd);
	return 0;
}

/*
 * As with `mount -o remount`, naming any flag drops the source's others, unless a user namespace has locked
 * them. A hardened container keeps them all.
 */
static int apply_options(const struct rootfs *rootfs, const struct mount_options *options, int tree,
			 struct error *err)
{
	struct mount_attributes exact = options->top, despite_locks = options->top;

	if (options->has_flags && !rootfs->plan->policy->hardened) {
		exact.clear |= ATTRIBUTES_RESTRICTING & ~exact.set;
		despite_locks.clear |= MOUNT_ATTR_NOSYMFOLLOW & ~exact.set; /* which is never locked */
	}

	int result = mount_change(tree, exact, false);

	if (result == -EPERM)
		result = mount_change(tree, despite_locks, false);
	if (result == 0)
		result = mount_change(tree, options->tree, true);
	if (result == -EPERM)
		return fail_code(err, result, "cannot clear locked flags of the source");
	return result < 0 ? fail_code(err, result, "cannot apply its options") : 0;
}

/*
 * A link can be a mount point, and can be mounted. So copy-symlink mounts its source, and writes no link into
 * an image or a volume, where it would stay for the host's programs to follow.
 */
static int open_target(const struct rootfs *rootfs, const struct mount_plan *mount, mode_t source,
		       int *target, struct error *err)
{
	const char *path = mount->spec->destination;
	bool nofollow =
		mount->options.destination_nofollow || (mount->options.copy_symlink && S_ISLNK(source));
	_cleanup_close_ int link = nofollow ? root_resolve(&rootfs->root, path, O_NOFOLLOW) : -ENOENT;
	struct statfs filesystem;
	struct stat status;

	if (link < 0 && link != -ENOENT)
		return fail_code(err, link, "cannot make the mount point");
	if (link >= 0 && (fstat(link, &status) < 0 || fstatfs(link, &filesystem) < 0))
		return fail_errno(err, "cannot examine the mount point");
	if (link < 0 || !S_ISLNK(status.st_mode))
		return mount_open_target(rootfs, path, "bind", S_ISDIR(source) ? S_IFDIR : S_IFREG, target,
					 err);
	if (filesystem.f_type == PROC_SUPER_MAGIC)
		return fail(err, EINVAL, "it cannot be mounted because it is inside /proc");
	*target = fd_take(&link);
	return 0;
}

int bind_take_source(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
		     struct error *err)
{
	int mapping = mount->id_mapping;
	int result = mount->options.idmap ? -EACCES : bind_clone_source(mount, mapping, tree, err);

	if (result == -EACCES)
		result = ask_runtime_for_source(rootfs, mount, tree, err);
	return result;
}

int bind_mount(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree, struct error *err)
{
	_cleanup_close_ int target = -1;
	struct stat status;

	TRY(bind_take_source(rootfs, mount, tree, err));
	if (fstat(*tree, &status) < 0)
		return fail_errno(err, "cannot examine the source");
	TRY(layer_cover_bind(rootfs, mount, tree, err));
	TRY(apply_options(rootfs, &mount->options, *tree, err));
	TRY(open_target(rootfs, mount, status.st_mode, &target, err));
	return mount_attach(*tree, target, err);
}

int bind_host_directory(const char *path, const struct mount_plan *mount, int *tree, struct error *err)
{
	struct mount_plan stand_in = { .source = path, .options.recursive = true };
	uint64_t wanted = (mount->options.top.set | mount->options.tree.set) & ATTRIBUTES_RESTRICTING;

	TRY(bind_clone_source(&stand_in, -1, tree, err));

	int result = mount_change(*tree, (struct mount_attributes){ wanted }, true);

	return result < 0 ? fail_code(err, result, "cannot restrict the host's %s", path) : 0;
}

int bind_remount(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree, struct error *err)
{
	*tree = root_resolve(&rootfs->root, mount->spec->destination, 0);
	if (*tree < 0)
		return fail_code(err, *tree, "nothing to remount");
	if (!mount->options.bind && mount->options.filesystem.count > 0)
		TRY(mount_reconfigure(*tree, mount->options.filesystem, err));
	return apply_options(rootfs, &mount->options, *tree, err);
}
