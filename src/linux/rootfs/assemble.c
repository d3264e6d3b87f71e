/* The root, and everything that is mounted on it. */
#include "linux/rootfs/rootfs_steps.h"

#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/profile/profile.h"
#include "sys/syscalls.h"

void rootfs_close(struct rootfs *rootfs)
{
	root_close(&rootfs->root);
	fd_close(&rootfs->dev);
	fd_close(&rootfs->scratch);
	fd_close(&rootfs->box);
	fd_close(&rootfs->empty);
	FOR_EACH (fd, rootfs->readonly_at_last)
		fd_close(fd);
	FOR_EACH (file, rootfs->engine_files)
		fd_close(&file->tree);
}

uint64_t rootfs_mount_id(const char *path)
{
	struct statx status;

	return statx(AT_FDCWD, path, 0, STATX_MNT_ID, &status) == 0 ? status.stx_mnt_id : 0;
}

/* The mount that holds `place` must not be shared, or ours would appear on the host. */
static int make_enclosing_mount_slave(int place)
{
	int result = mount_propagate(place, MS_SLAVE);

	if (result != -EINVAL)
		return result;

	_cleanup_close_ int parent = openat(place, "..", O_PATH | O_CLOEXEC);
	struct file_id here, above;

	if (parent < 0 || fd_identify(place, &here) < 0 || fd_identify(parent, &above) < 0)
		return negative_errno();
	return file_id_equal(here, above) ? result : make_enclosing_mount_slave(parent);
}

static int stop_propagation(const struct rootfs_plan *plan, int place, struct error *err)
{
	uint32_t flags = plan->propagation & (MS_SHARED | MS_PRIVATE) ? plan->propagation : MS_SLAVE | MS_REC;

	if (plan->shares_mounts)
		return 0;
	/* A mode that is not recursive is about the root alone. The rest must not stay tied to the host. */
	if (flags == MS_PRIVATE)
		flags = MS_SLAVE | MS_REC;

	int result = sys_mount(NULL, "/", NULL, flags, NULL) < 0 ? negative_errno() : 0;

	if (result == 0 && (flags & MS_SHARED))
		result = make_enclosing_mount_slave(place);
	return result < 0 ? fail_code(err, result, "cannot stop mounts from reaching the host") : 0;
}

/* Mounts inside the image become read-only now. The top stays writable until the mount points are made. */
static int restrict_image(const struct rootfs_plan *plan, int tree)
{
	struct mount_attributes all = { MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
					(plan->readonly ? MOUNT_ATTR_RDONLY : 0) };
	struct mount_attributes writable = { .clear = MOUNT_ATTR_RDONLY };
	struct statfs before;

	if (fstatfs(tree, &before) < 0)
		return negative_errno();
	TRY(mount_change(tree, all, true));
	return before.f_flags & ST_RDONLY ? 0 : mount_change(tree, writable, false);
}

static int clone_image(struct rootfs *rootfs, const struct root *image, struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;
	int result = rootfs->root.fd = mount_clone(image->fd, true);

	if (result >= 0 && !(plan->propagation & MS_SLAVE))
		result = mount_propagate(rootfs->root.fd, MS_PRIVATE);
	if (result >= 0 && plan->policy->hardened)
		result = restrict_image(plan, rootfs->root.fd);
	return result < 0 ? fail_code(err, result, "cannot bind it") : 0;
}

/* Makes the scratch space on the image, which is then replaced by its id-mapped view. */
static int map_image(struct rootfs *rootfs, struct root *image, struct error *err)
{
	_cleanup_close_ int view = -1;

	if (rootfs->plan->policy->root.kind != ROOT_EMPTY)
		TRY(mapped_view_make(rootfs, image->fd, true, &view, err));
	TRY(scratch_make(rootfs, image->fd, err));
	TRY(layers_map(rootfs, err));
	if (view < 0)
		return 0;
	root_close(image);
	image->fd = fd_take(&view);
	return scratch_hold(rootfs, "image", image->fd, err);
}

static int make_root(struct rootfs *rootfs, struct root *image, scratch_places *places, struct error *err)
{
	const struct policy *policy = rootfs->plan->policy;
	bool is_made = policy->root.kind == ROOT_AS_GIVEN || policy->scratch.in_engine_root;

	if (policy->private_users)
		TRY(map_image(rootfs, image, err));
	if (is_made)
		TRY(clone_image(rootfs, image, err));
	if (!policy->scratch.in_engine_root && policy->root.kind != ROOT_EMPTY)
		TRY(scratch_open_lowers(image, places, err));
	if (policy->hardened && rootfs->scratch < 0)
		TRY(scratch_make(rootfs, image->fd, err));
	if (!is_made)
		TRY(scratch_make_root(rootfs, image, &rootfs->root.fd, err));
	return mount_attach(rootfs->root.fd, policy->hardened ? rootfs->scratch : image->fd, err);
}

static int add_scratch_places(const struct rootfs *rootfs, scratch_places *places, struct error *err)
{
	if (rootfs->plan->policy->scratch.in_engine_root)
		return engine_scratch_adopt(rootfs, *places, err);
	TRY(scratch_make_places(rootfs, places, err));
	return scratch_attach_places(rootfs, *places, err);
}

/* A recursive bind from above the root would otherwise copy the half-made container, unmasked. */
static int set_bindable(const struct rootfs *rootfs, bool bindable, struct error *err)
{
	int result = rootfs->scratch < 0
			     ? 0
			     : mount_propagate(rootfs->scratch, bindable ? MS_PRIVATE : MS_UNBINDABLE);

	return result < 0 ? fail_code(err, result, "cannot hide the root from its own volumes") : 0;
}

/* The profile refuses this where it can see it (judge_mount_points). A link may have appeared since. */
static int check_way_has_no_link(const struct rootfs *rootfs, const struct mount_plan *mount,
				 struct error *err)
{
	const struct oci_config *config = &rootfs->plan->policy->config;
	size_t index = (size_t)(mount - rootfs->plan->mounts.items);
	_cleanup_close_ int fd = root_resolve_without_links(&rootfs->root, mount->spec->destination, 0);

	if (fd >= 0 || fd == -ENOENT || fd == -ENOTDIR || index >= config->mounts.count ||
	    !mount_has_protected_parts(config, index))
		return 0;
	if (fd == -ELOOP)
		return fail(err, ELOOP,
			    "parts of it are protected, and the way there has a link; mount it where the "
			    "link leads");
	return fail_code(err, fd, "cannot examine the mount point");
}

static int set_propagation(const struct rootfs *rootfs, const struct mount_plan *mount, int tree,
			   struct error *err)
{
	int result = 0;

	/* What the host mounts there later would arrive unjudged, and writable. */
	if (rootfs->plan->policy->hardened && mount->options.propagation.count == 0)
		result = mount_propagate(tree, MS_PRIVATE | MS_REC);
	FOR_EACH (flags, mount->options.propagation)
		result = result ?: mount_propagate(tree, *flags);
	return result < 0 ? fail_code(err, result, "cannot set its propagation") : 0;
}

static int mount_one(struct rootfs *rootfs, const struct mount_plan *mount, struct error *err)
{
	_cleanup_close_ int tree = -1;

	if (rootfs->plan->policy->hardened && mount->options.bind)
		TRY(check_way_has_no_link(rootfs, mount, err));
	if (mount->options.remount)
		TRY(bind_remount(rootfs, mount, &tree, err));
	else if (mount->options.bind)
		TRY(bind_mount(rootfs, mount, &tree, err));
	else if (text_equal(mount->spec->type, "cgroup"))
		TRY(cgroup_view_mount(rootfs, mount, &tree, err));
	else
		TRY(filesystem_mount(rootfs, mount, &tree, err));
	TRY(mount_pin(rootfs, mount, &tree, err));

	/* Last, because attaching under a shared mount would change it. */
	return set_propagation(rootfs, mount, tree, err);
}

static int make_working_directory(const struct rootfs *rootfs, struct error *err)
{
	_cleanup_close_ int fd = root_make(&rootfs->root, rootfs->plan->cwd, S_IFDIR);

	/* Only the final user may be let in, on NFS for one. A box must start whatever it has put there. */
	if (fd < 0 && fd != -EACCES && rootfs->box < 0)
		return fail_code(err, fd, "cannot make the working directory %s", rootfs->plan->cwd);
	return 0;
}

int rootfs_make_root(struct rootfs *rootfs, bool approached, struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;
	_cleanup_(root_close) struct root image = ROOT_INIT;
	_cleanup_(scratch_places_close) scratch_places places = scratch_places_list(&plan->policy->scratch);

	TRY(root_open(approached ? "." : plan->path, &image, err));
	TRY(stop_propagation(plan, image.fd, err));
	TRY(layers_open(rootfs, err));
	if (make_root(rootfs, &image, &places, err) < 0)
		return fail_within(err, "the root filesystem %s", plan->path);
	if (plan->policy->private_network)
		rootfs->hosts = hosts_read_original(rootfs);
	return add_scratch_places(rootfs, &places, err);
}

int rootfs_add_mounts(struct rootfs *rootfs, struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;
	_cleanup_(root_pins_close) struct root_pins pins = { .covered = ROOT_INIT };

	TRY(root_pins_prepare(rootfs, &pins, err));
	TRY(set_bindable(rootfs, false, err));
	FOR_EACH (mount, plan->mounts)
		if ((mount->for_engine ? wasm_root_take_file : mount_one)(rootfs, mount, err) < 0)
			return fail_within(err, "error mounting \"%s\" to rootfs at \"%s\"",
					   mount->source ?: mount->spec->type ?: "", mount->spec->destination);
	TRY(set_bindable(rootfs, true, err));
	TRY(root_pins_make(rootfs, &pins, err));
	if (rootfs->hosts)
		TRY(hosts_mount(rootfs, rootfs->hosts, err));
	TRY(devices_populate(rootfs, err));
	return make_working_directory(rootfs, err);
}
