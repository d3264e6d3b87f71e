/* The writable places of a read-only root, all on one tmpfs so that one size caps them together. */
#include "linux/rootfs/rootfs_steps.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/syscalls.h"

static uint64_t attributes_of(const struct scratch *scratch)
{
	return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (scratch->executable ? 0 : MOUNT_ATTR_NOEXEC);
}

void scratch_places_close(scratch_places *places)
{
	FOR_EACH (place, *places) {
		fd_close(&place->lower);
		fd_close(&place->tree);
	}
}

scratch_places scratch_places_list(const struct scratch *scratch)
{
	scratch_places places = { 0 };
	struct scratch_place place = { .lower = -1, .tree = -1 };

	FOR_EACH (path, scratch->directories) {
		place.path = *path;
		place.layer = text_equal(*path, "/tmp") ? "tmp" : "var-tmp";
		LIST_APPEND(places, place);
		places.items[places.count - 1].mode = S_ISVTX | 0777;
	}
	if (scratch->has_run) {
		place.path = "/run";
		place.layer = NULL;
		LIST_APPEND(places, place);
		places.items[places.count - 1].optional = true;
	}
	place.path = scratch->home;
	place.layer = "home";
	if (place.path)
		LIST_APPEND(places, place);
	return places;
}

int scratch_open_lowers(const struct root *image, scratch_places *places, struct error *err)
{
	FOR_EACH (place, *places) {
		place->lower = root_resolve(image, place->path, O_DIRECTORY);
		if (place->lower == -ENOENT)
			continue;

		int is_own = place->lower < 0 ? place->lower : fd_same_mount(place->lower, image->fd);

		if (is_own < 0)
			return fail_code(err, is_own, "cannot open the image's %s", place->path);
		/* A mount in the image, such as the host's /run in a chroot, is none of its files. */
		if (!is_own)
			fd_close(&place->lower);
	}
	return 0;
}

int scratch_make(struct rootfs *rootfs, int place, struct error *err)
{
	const struct scratch *scratch = &rootfs->plan->policy->scratch;
	oci_strings parameters = STRINGS("mode=700", text_format("size=%" PRIu64, scratch->size),
					 mount_inode_limit(scratch->size));

	/* Before Linux 6.15, only an attached mount can be bound from. */
	if (mount_new("tmpfs", rootfs->scratch_name, mount_with_label(rootfs, parameters),
		      attributes_of(scratch), &rootfs->scratch, err) < 0 ||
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

int scratch_hold(const struct rootfs *rootfs, const char *name, int tree, struct error *err)
{
	_cleanup_close_ int place = -1;

	TRY(make_directory(rootfs, name, 0700, &place, err));
	return mount_attach(tree, place, err);
}

/* In a box's files if `layer` names a place there, and otherwise in the tmpfs. */
static int make_upper(const struct rootfs *rootfs, const char *name, const char *layer, int model,
		      mode_t mode, struct upper *upper, struct error *err)
{
	if (layer && rootfs->box >= 0)
		return layer_open_upper(rootfs, layer, model, mode, upper, err);
	TRY(make_directory(rootfs, name, 0700, &upper->dir, err));
	return upper_take_after(rootfs->scratch, name, model, mode, err);
}

static int clone_directory(int directory, uint64_t attributes, int *tree, struct error *err)
{
	struct mount_attributes exact = { .set = attributes, .clear = MOUNT_ATTR_NOEXEC & ~attributes };
	int result = *tree = mount_clone(directory, false);

	result = result < 0 ? result : mount_change(*tree, exact, false);
	/* A user namespace cannot clear the noexec of a disk that the host has mounted so. */
	if (result == -EPERM && *tree >= 0)
		return fail(err, EPERM,
			    "the box's files are on a noexec mount; set AGENTBOX_DATA to another place");
	return result < 0 ? fail_code(err, result, "cannot bind it") : 0;
}

/* A detached mount that shows `lower`, and sends changes to `upper`. */
static int make_layer(const struct rootfs *rootfs, const char *name, int lower, struct upper *upper,
		      uint64_t attributes, int *tree, struct error *err)
{
	if (!upper->lasts)
		TRY(make_directory(rootfs, text_format("%s-work", name), 0700, &upper->work, err));

	int result = overlay_make(rootfs, lower, upper, attributes, tree, err);

	/* The kernel stacks overlays only two deep, and takes no layer from some filesystems. */
	if (result != -EINVAL || upper->lasts)
		return result;
	result = directory_copy(lower, upper->dir, false);
	if (result == -ENOSPC)
		return fail(err, ENOSPC,
			    "it cannot have an overlay, and a copy does not fit in the scratch space; raise "
			    "\"scratch\"");
	if (result < 0)
		return fail_code(err, result, "it cannot have an overlay, and cannot be copied");
	return clone_directory(upper->dir, attributes, tree, err);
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

static int fill_empty_root(const struct rootfs *rootfs, struct root *top, struct error *err)
{
	TRY(make_directory(rootfs, "root", 0755, &top->fd, err));
	FOR_EACH (file, rootfs->plan->policy->root.files) {
		int result = add_file(top, file);

		if (result < 0)
			return fail_code(err, result, "%s", file->path);
	}
	return 0;
}

int scratch_make_root(const struct rootfs *rootfs, const struct root *image, int *tree, struct error *err)
{
	const struct policy *policy = rootfs->plan->policy;
	const char *layer = rootfs->plan->readonly ? NULL : "root";
	_cleanup_(upper_close) struct upper upper = UPPER_INIT;
	_cleanup_(root_close) struct root top = ROOT_INIT;

	if (policy->root.kind == ROOT_EMPTY) {
		TRY(fill_empty_root(rootfs, &top, err));
		if (!layer || rootfs->box < 0)
			return clone_directory(top.fd, attributes_of(&policy->scratch), tree, err);
		image = &top;
	}
	TRY(make_upper(rootfs, "root", layer, image->fd, 0, &upper, err));
	return make_layer(rootfs, "root", image->fd, &upper, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, tree, err);
}

static int make_place(const struct rootfs *rootfs, const char *name, struct scratch_place *place,
		      struct error *err)
{
	const struct oci_user *user = &rootfs->plan->policy->config.process.user;
	const struct private_ids *ids = &rootfs->plan->ids;
	uint64_t attributes = attributes_of(&rootfs->plan->policy->scratch);
	_cleanup_(upper_close) struct upper upper = UPPER_INIT;
	oci_strings entries = { 0 };

	if (place->lower < 0) {
		TRY(make_upper(rootfs, name, place->layer, rootfs->root.fd, place->mode ?: 0755, &upper,
			       err));
		if (text_equal(place->layer, "home") &&
		    fchownat(upper.dir, "", id_on_host(ids, user->uid), id_on_host(ids, user->gid),
			     AT_EMPTY_PATH) < 0)
			return fail_errno(err, "cannot give it to the user");
		return clone_directory(upper.dir, attributes, &place->tree, err);
	}
	TRY(make_upper(rootfs, name, place->layer, place->lower, place->mode, &upper, err));
	/* A plain directory is quicker to mount and to use. */
	if (directory_list(place->lower, ".", &entries) == 0 && entries.count == 0)
		return clone_directory(upper.dir, attributes, &place->tree, err);
	return make_layer(rootfs, name, place->lower, &upper, attributes, &place->tree, err);
}

int scratch_make_places(const struct rootfs *rootfs, scratch_places *places, struct error *err)
{
	FOR_EACH (place, *places)
		if (make_place(rootfs, text_format("%td", place - places->items), place, err) < 0)
			return fail_within(err, "cannot make %s writable", place->path);
	return 0;
}

int scratch_open_target(const struct rootfs *rootfs, const struct scratch_place *place, int *target,
			struct error *err)
{
	int result = mount_open_target(rootfs, place->path, "bind", S_IFDIR, target, err);

	return place->optional && mount_point_is_impossible(result) ? 0 : result;
}

int scratch_attach_places(const struct rootfs *rootfs, scratch_places places, struct error *err)
{
	FOR_EACH (place, places) {
		_cleanup_close_ int target = -1;

		if (scratch_open_target(rootfs, place, &target, err) < 0 ||
		    (target >= 0 && mount_attach(place->tree, target, err) < 0))
			return fail_within(err, "cannot make %s writable", place->path);
	}
	return 0;
}
