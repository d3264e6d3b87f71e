/* A box's own files: the upper layers and scratch places that stay on disk from one start to the next. */
#include "linux/rootfs/rootfs_steps.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "protocol/monitor_messages.h"
#include "sys/syscalls.h"

#define OPEN_PLACE (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

int layers_open(struct rootfs *rootfs, struct error *err)
{
	const char *path = rootfs->plan->policy->box.directory;

	if (path && (rootfs->box = open(path, OPEN_PLACE)) < 0)
		return fail_errno(err, "cannot open %s", path);
	return 0;
}

int layers_map(struct rootfs *rootfs, struct error *err)
{
	if (rootfs->box < 0)
		return 0;

	_cleanup_close_ int plain = fd_take(&rootfs->box);

	if (mapped_view_make(rootfs, plain, false, &rootfs->box, err) < 0)
		return fail_within(err, "%s", rootfs->plan->policy->box.directory);
	return scratch_hold(rootfs, "box", rootfs->box, err);
}

int layer_open_upper(const struct rootfs *rootfs, const char *name, int model, mode_t mode,
		     struct upper *upper, struct error *err)
{
	const char *place = text_format(BOX_FILES "/%s", name), *work = text_format(BOX_WORK "/%s", name),
		   *draft = text_format(BOX_WORK "/%s.new", name);

	upper->lasts = true;
	upper->dir = openat(rootfs->box, place, OPEN_PLACE);
	if (upper->dir < 0 && errno == ENOENT) {
		/* By rename, so that a start that is killed leaves none with the wrong owner or mode. */
		if (mkdirat(rootfs->box, draft, 0700) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot make the box's %s", place);
		TRY(upper_take_after(rootfs->box, draft, model, mode, err));
		if (renameat(rootfs->box, draft, rootfs->box, place) == 0)
			upper->dir = openat(rootfs->box, place, OPEN_PLACE);
	}
	if (upper->dir < 0 || (mkdirat(rootfs->box, work, 0700) < 0 && errno != EEXIST) ||
	    (upper->work = openat(rootfs->box, work, OPEN_PLACE)) < 0)
		return fail_errno(err, "cannot open the box's %s", place);
	return 0;
}

static int cover(const struct rootfs *rootfs, const struct layer *layer, int *tree, struct error *err)
{
	_cleanup_(upper_close) struct upper upper = UPPER_INIT;
	_cleanup_close_ int lower = fd_take(tree);

	TRY(scratch_hold(rootfs, text_format("lower-%s", layer->name), lower, err));
	TRY(layer_open_upper(rootfs, layer->name, lower, 0, &upper, err));

	int result = overlay_make(rootfs, lower, &upper, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, tree, err);

	if (result == -EINVAL)
		return fail(
			err, EINVAL,
			"the kernel cannot put an overlay on it (%.300s); it must hold no other mount, and "
			"AGENTBOX_DATA must be on a local filesystem that is not an overlay itself",
			text_copy(err->message));
	return result;
}

int layer_cover_bind(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
		     struct error *err)
{
	FOR_EACH (layer, rootfs->plan->policy->box.layers)
		if (text_equal(layer->destination, mount->destination))
			return cover(rootfs, layer, tree, err);
	return 0;
}
