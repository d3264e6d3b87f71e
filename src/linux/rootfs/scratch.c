/* The writable places of a read-only root, all on one tmpfs so that one size caps them together. */
#include "linux/rootfs/rootfs_steps.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

static uint64_t attributes_of(const struct scratch *scratch)
{
	return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (scratch->executable ? 0 : MOUNT_ATTR_NOEXEC);
}

int scratch_make(struct rootfs *rootfs, int place, struct error *err)
{
	const struct scratch *scratch = &rootfs->plan->policy->scratch;
	oci_strings parameters = STRINGS("mode=700", text_format("size=%" PRIu64, scratch->size));

	/* Before Linux 6.15, only an attached mount can be bound from. */
	if (mount_new("tmpfs", "scratch", mount_with_label(rootfs, parameters), attributes_of(scratch),
		      &rootfs->scratch, err) < 0 ||
	    mount_attach(rootfs->scratch, place, err) < 0)
		return fail_within(err, "cannot make the scratch space");
	return 0;
}

static int make_directory(const struct rootfs *rootfs, const char *name, mode_t mode, int *fd,
			  struct error *err)
{
	if (mkdirat(rootfs->scratch, name, mode) < 0 ||
	    (*fd = openat(rootfs->scratch, name, O_PATH | O_CLOEXEC)) < 0)
		return fail_errno(err, "cannot make a scratch directory");
	return 0;
}

static int mount_empty(const struct rootfs *rootfs, const char *path, const char *name, struct error *err)
{
	_cleanup_close_ int source = -1, target = -1;

	TRY(make_directory(rootfs, name, S_ISVTX | 0777, &source, err));
	TRY(mount_open_target(rootfs, path, "bind", S_IFDIR, &target, err));
	return mount_bind(source, target, 0, err);
}

/*
 * An overlay's top directory shows the owner and mode of the upper one, so copy them from `lower`. Write
 * permission for the owner is added, because the top of Podman's roots lacks it.
 */
static int make_upper(const struct rootfs *rootfs, const char *name, int lower, int *upper, struct error *err)
{
	struct stat image;

	TRY(make_directory(rootfs, name, 0700, upper, err));
	if (fstat(lower, &image) < 0 ||
	    (fchownat(rootfs->scratch, name, image.st_uid, image.st_gid, 0) < 0 && errno != EINVAL) ||
	    fchmodat(rootfs->scratch, name, (image.st_mode & ALLPERMS) | S_IWUSR, 0) < 0)
		return fail_errno(err, "cannot copy its owner and mode");
	return 0;
}

static int make_overlay(const struct rootfs *rootfs, const char *name, int lower, uint64_t attributes,
			int *tree, struct error *err)
{
	_cleanup_close_ int upper = -1, work = -1;

	TRY(make_upper(rootfs, name, lower, &upper, err));
	TRY(make_directory(rootfs, text_format("%s-work", name), 0700, &work, err));

	oci_strings parameters = STRINGS(text_format("lowerdir=%d", lower), text_format("upperdir=%d", upper),
					 text_format("workdir=%d", work));
	int result = procfs_enter_fd_directory();

	if (result < 0)
		return fail_code(err, result, "cannot name its layers");
	if (rootfs->plan->in_user_namespace)
		LIST_APPEND(parameters, "userxattr");
	return mount_new("overlay", "scratch", mount_with_label(rootfs, parameters), attributes, tree, err);
}

static int add_file(const struct root *root, const struct root_file *file)
{
	const char *name = basename(file->path);
	_cleanup_close_ int parent =
		root_make(root, text_copy_part(file->path, (size_t)(name - file->path)), S_IFDIR);

	TRY(parent);
	if (file->link)
		return symlinkat(file->link, parent, name) < 0 ? negative_errno() : 0;

	_cleanup_close_ int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	return fd < 0 ? negative_errno() : fd_write_all(fd, file->text, strlen(file->text));
}

int scratch_make_root(const struct rootfs *rootfs, const struct root *image, int *tree, struct error *err)
{
	const struct root_recipe *recipe = &rootfs->plan->policy->root;
	_cleanup_(root_close) struct root empty = ROOT_INIT;

	if (recipe->kind == ROOT_OVERLAY)
		return make_overlay(rootfs, "root", image->fd, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, tree,
				    err);
	TRY(make_directory(rootfs, "root", 0755, &empty.fd, err));
	FOR_EACH (file, recipe->files) {
		int result = add_file(&empty, file);

		if (result < 0)
			return fail_code(err, result, "%s", file->path);
	}
	*tree = mount_clone(empty.fd, false);
	return *tree < 0 ? fail_code(err, *tree, "cannot bind it") : 0;
}

static int mount_home(const struct rootfs *rootfs, const char *path, int lower, struct error *err)
{
	_cleanup_close_ int upper = -1, tree = -1, target = -1;
	oci_strings entries;

	TRY(mount_open_target(rootfs, path, "bind", S_IFDIR, &target, err));
	if (directory_list(lower, ".", &entries) == 0 && entries.count == 0) {
		TRY(make_upper(rootfs, "home", lower, &upper, err));
		return mount_bind(upper, target, 0, err);
	}
	TRY(make_overlay(rootfs, "home", lower, attributes_of(&rootfs->plan->policy->scratch), &tree, err));
	return mount_attach(tree, target, err);
}

int scratch_mount(const struct rootfs *rootfs, const struct root *image, struct error *err)
{
	const struct scratch *scratch = &rootfs->plan->policy->scratch;

	_cleanup_close_ int home = scratch->home ? root_resolve(image, scratch->home, O_DIRECTORY) : -1;

	if (scratch->home && home < 0)
		return fail_code(err, home, "cannot open HOME (%s)", scratch->home);
	FOR_EACH (path, scratch->directories) {
		const char *name = text_format("%td", path - scratch->directories.items);

		if (mount_empty(rootfs, *path, name, err) < 0)
			return fail_within(err, "cannot make %s writable", *path);
	}
	if (scratch->home && mount_home(rootfs, scratch->home, home, err) < 0)
		return fail_within(err, "cannot make HOME (%s) writable", scratch->home);
	return 0;
}
