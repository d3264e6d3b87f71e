/*
 * Scratch space that the engine sees. `docker cp` reads and writes the root from the engine's own mount
 * namespace, so the places are mounted there, and the container takes them along with its root.
 *
 * Every program on the host that reads the mount table sees their paths. So no mount point has a parent that
 * the workload could rename, to make a path of any length.
 */
#include "linux/rootfs/rootfs_steps.h"

#include <sched.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/forked.h"
#include "sys/mount_table.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

#define LONGEST_MOUNT_POINT 1024

struct engine_request {
	const struct rootfs_plan *plan;
	const char *id;
};

/*
 * The source of every mount of ours. It is known beforehand, so `delete` finds them whenever `create`
 * ended.
 */
static const char *name_for(const char *id)
{
	return text_format("agentbox-%.12s", id);
}

/* In a namespace of its own, so that the engine's never has the whole tmpfs, nor anything half made. */
static int make_trees(struct rootfs *rootfs, scratch_places *places, int *new_root, struct error *err)
{
	_cleanup_(root_close) struct root image = ROOT_INIT;

	/* The working directory moves to the copied mount. */
	if (fchdir(rootfs->root.fd) < 0 || unshare(CLONE_NEWNS) < 0 ||
	    sys_mount(NULL, "/", NULL, MS_PRIVATE | MS_REC, NULL) < 0)
		return fail_errno(err, "cannot make a mount namespace");
	TRY(root_open(".", &image, err));
	TRY(scratch_open_lowers(&image, places, err));
	TRY(scratch_make(rootfs, image.fd, err));
	if (rootfs->plan->policy->root.kind == ROOT_OVERLAY)
		return scratch_make_root(rootfs, &image, new_root, err);
	return scratch_make_places(rootfs, places, err);
}

static int add_place(const struct rootfs *rootfs, const struct scratch_place *place, struct error *err)
{
	_cleanup_close_ int target = -1;
	const char *point;

	TRY(scratch_open_target(rootfs, place, &target, err));
	if (target < 0)
		return 0;

	const char *name = text_format("/proc/self/fd/%d", target);
	int on_root = fd_same_mount(target, rootfs->root.fd);

	if (on_root < 0)
		return fail_code(err, on_root, "cannot examine it");
	/* In an ephemeral root, or by a link inside an earlier place, it is in the scratch space already. */
	if (place->tree < 0 || !on_root)
		return place->mode && chmod(name, place->mode) < 0 ? fail_errno(err, "cannot set its mode")
								   : 0;

	int result = link_read(AT_FDCWD, name, &point);

	if (result == -ENAMETOOLONG || (result == 0 && strlen(point) > LONGEST_MOUNT_POINT))
		return fail(err, ENAMETOOLONG, "its path on the host is over the limit of %d bytes",
			    LONGEST_MOUNT_POINT);
	return result < 0 ? fail_code(err, result, "cannot examine it")
			  : mount_attach(place->tree, target, err);
}

static int mount_in_child(const void *argument, int *new_root, struct error *err)
{
	const struct engine_request *request = argument;
	struct rootfs_plan plan = *request->plan;
	struct rootfs rootfs = ROOTFS_INIT(&plan, -1);
	scratch_places places = scratch_places_list(&plan.policy->scratch);
	_cleanup_close_ int engine = procfs_follow("self/ns", "mnt", O_RDONLY);

	if (engine < 0)
		return fail_code(err, engine, "cannot open the engine's mount namespace");
	umask(0);
	plan.in_user_namespace = host_in_user_namespace();
	/* The engine sees the image's own ids. The container maps the scratch space along with the root. */
	plan.ids = (struct private_ids){ 0 };
	rootfs.scratch_name = name_for(request->id);
	TRY(root_open(plan.path, &rootfs.root, err));
	TRY(make_trees(&rootfs, &places, new_root, err));
	if (setns(engine, CLONE_NEWNS) < 0)
		return fail_errno(err, "cannot return to the engine's mount namespace");
	if (*new_root >= 0) {
		TRY(mount_attach(*new_root, rootfs.root.fd, err));
		root_close(&rootfs.root);
		rootfs.root.fd = fd_take(new_root);
	}
	FOR_EACH (place, places)
		if (add_place(&rootfs, place, err) < 0)
			return fail_within(err, "cannot make %s writable", place->path);
	return 0;
}

int engine_scratch_mount(const struct rootfs_plan *plan, const char *id, struct error *err)
{
	/* The engine starts a container again under its id, and its state may have been lost meanwhile. */
	TRY(engine_scratch_unmount(plan->path, id, err));
	/* The child shares our lock on the state, so a `delete` waits for it even if we are killed. */
	if (forked_call(mount_in_child, &(struct engine_request){ .plan = plan, .id = id }, NULL, err) < 0)
		return fail_within(err, "the root filesystem %s", plan->path);
	return 0;
}

static int adopt_place(const struct rootfs *rootfs, const struct scratch_place *place, struct error *err)
{
	const struct policy *policy = rootfs->plan->policy;
	_cleanup_close_ int fd = root_resolve(&rootfs->root, place->path, O_DIRECTORY);

	if (fd < 0)
		return fd == -ENOENT && place->optional ? 0 : fail_code(err, fd, "cannot open it");
	if (policy->root.kind == ROOT_OVERLAY)
		return policy->scratch.executable ? 0 : mount_bind(fd, fd, MOUNT_ATTR_NOEXEC, err);

	/* It became read-only with the root. EINVAL: it is not a mount, as it lies in another place. */
	int result = mount_change(fd, (struct mount_attributes){ .clear = MOUNT_ATTR_RDONLY }, false);

	return result < 0 && result != -EINVAL ? fail_code(err, result, "cannot apply its options") : 0;
}

int engine_scratch_adopt(const struct rootfs *rootfs, scratch_places places, struct error *err)
{
	/*
	 * The engine mounts volumes on its copy for the length of a `docker cp`. They must not arrive here.
	 */
	int result = mount_propagate(rootfs->root.fd, MS_PRIVATE | MS_REC);

	if (result < 0)
		return fail_code(err, result, "cannot part the scratch space from the engine's");
	FOR_EACH (place, places)
		if (adopt_place(rootfs, place, err) < 0)
			return fail_within(err, "cannot make %s writable", place->path);
	return 0;
}

static int unmount_entry(const struct mount_entry *entry)
{
	_cleanup_close_ int fd = mount_entry_open(entry);

	TRY(fd);
	return sys_unmount(text_format("/proc/self/fd/%d", fd), UNMOUNT_DETACH) < 0 ? negative_errno() : 0;
}

int engine_scratch_unmount(const char *rootfs, const char *id, struct error *err)
{
	const char *name = name_for(id), *left;
	bool progress;

	/* One mount may cover another, or take it along, so read the table again until it has none. */
	do {
		mount_table table;

		TRY(mount_table_read(&table, err));
		left = NULL;
		progress = false;
		FOR_EACH (entry, table) {
			if (!text_equal(entry->source, name) || !path_within(entry->point, rootfs))
				continue;

			int result = unmount_entry(entry);

			if (result == -ESTALE)
				left = entry->point;
			else if (result < 0)
				return fail_code(err, result, "cannot unmount %s", entry->point);
			progress |= result == 0;
		}
	} while (left && progress);
	return left ? fail(err, EBUSY,
			   "cannot unmount the scratch space at %s, which another mount covers; unmount that",
			   left)
		    : 0;
}
