/*
 * A copy of a container's mount namespace in which the volumes have their own owners. An id mapping is one to
 * one, so where the owner appears as root, a process with the owner's uid can make no file.
 */
#include "linux/rootfs/rootfs_steps.h"

#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "policy/isolation/wasm.h"
#include "sys/forked.h"
#include "sys/mount_table.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

#define FLAG_NOSYMFOLLOW 0x2000 /* ST_, since Linux 5.10 */

#define STAYS_MAPPED "the owner of %s appears as root to this user too, as \"volume-owner\" is \"map\": %s"

struct view_request {
	const struct policy *policy;
	const struct oci_user *user;
	const char *bundle;
	int namespace, user_namespace;
};

struct volume {
	struct file_id id;
	int tree;
};

static int copy_restrictions(int from, int to)
{
	static const struct {
		unsigned long flag;
		uint64_t attribute;
	} restrictions[] = {
		{ ST_RDONLY, MOUNT_ATTR_RDONLY },
		{ ST_NOSUID, MOUNT_ATTR_NOSUID },
		{ ST_NODEV, MOUNT_ATTR_NODEV },
		{ ST_NOEXEC, MOUNT_ATTR_NOEXEC },
		{ FLAG_NOSYMFOLLOW, MOUNT_ATTR_NOSYMFOLLOW },
	};
	struct mount_attributes attributes = { 0 };
	struct statvfs filesystem;

	if (fstatvfs(from, &filesystem) < 0)
		return negative_errno();
	FOR_EACH_IN_ARRAY (restriction, restrictions)
		attributes.set |= filesystem.f_flag & restriction->flag ? restriction->attribute : 0;
	TRY(mount_change(to, attributes, false));
	return mount_propagate(to, MS_PRIVATE);
}

/*
 * Repeats a mount, such as a mask, at the same place in the new tree. The workload may be renaming its
 * parents, so the place is found as a directory that both trees share. A mount point itself cannot be
 * renamed.
 */
static int carry_over(const struct mount_entry *child, const char *below, int old, int tree,
		      struct error *err)
{
	const char *parent = path_parent(below), *name = basename(below);
	_cleanup_close_ int from = root_resolve_without_links(&(struct root){ .fd = old }, parent,
							      O_DIRECTORY),
			    to = root_resolve_without_links(&(struct root){ .fd = tree }, parent,
							    O_DIRECTORY);
	_cleanup_close_ int source = from < 0 ? -1 : openat(from, name, O_PATH | O_NOFOLLOW | O_CLOEXEC),
			    target = to < 0 ? -1 : openat(to, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (source < 0 || target < 0 || !fd_same_file(from, to) || !mount_entry_is(child, source))
		return fail(err, ESTALE, "the mount at %s has been moved or covered", child->point);
	return mount_bind(source, target, 0, err);
}

/* Of several mounts on one place, only the last shows. */
static const struct mount_entry *topmost(mount_table table, const struct mount_entry *entry)
{
	FOR_EACH (other, table)
		if (other->parent_id == entry->id && text_equal(other->point, entry->point))
			return topmost(table, other);
	return entry;
}

static int cover(mount_table table, const struct mount_entry *entry, int old, int tree, struct error *err)
{
	int result = copy_restrictions(old, tree);

	if (result < 0)
		return fail_code(err, result, "cannot restrict %s", entry->point);
	TRY(mount_attach(tree, old, err));
	FOR_EACH (child, table) {
		if (child->parent_id != entry->id)
			continue;
		if (!path_within(child->point, entry->point) || text_equal(child->point, entry->point))
			return fail(err, ESTALE, "the mount at %s has been moved", entry->point);
		TRY(carry_over(topmost(table, child), child->point + strlen(entry->point), old, tree, err));
	}
	return 0;
}

/* A volume that another mount hides is not found, and needs nothing. */
static int replace_volume(const struct volume *volume, struct error *err)
{
	mount_table table;

	TRY(mount_table_read(&table, err));
	FOR_EACH (entry, table) {
		/* A WebAssembly engine's root has the first process's copy of each volume. */
		if (!strings_contain(strings_split(entry->options, ","), "idmapped") ||
		    path_within(entry->point, WASM_ROOT))
			continue;

		_cleanup_close_ int old = mount_entry_open(entry);
		struct file_id id;

		if (old >= 0 && fd_identify(old, &id) == 0 && file_id_equal(id, volume->id))
			return cover(table, entry, old, volume->tree, err);
	}
	return 0;
}

/* The mapping is made for root, unless it has the volume's group, which has no place on disk either. */
static bool mapping_hinders(const struct view_request *request, int volume)
{
	gid_t group = id_on_host(&request->policy->users.ids, request->user->gid);
	struct stat status;

	return request->user->uid != 0 || (fstat(volume, &status) == 0 && status.st_gid == group);
}

static int make_view(const void *argument, int *view, struct error *err)
{
	const struct view_request *request = argument;
	const struct policy *policy = request->policy;
	OCI_LIST(struct volume) volumes = { 0 };

	TRY(procfs_make_private(err));
	for (size_t i = 0; i < policy->judged_sources.count && i < policy->config.mounts.count; i++) {
		const struct judged_source *judged = &policy->judged_sources.items[i];
		struct mount_plan mount = { .judged_id = judged->id };
		struct volume volume = { .id = judged->id };

		if (!judged->owner_as_root)
			continue;
		mount.source = path_absolute(request->bundle, policy->config.mounts.items[i].source);
		if (bind_clone_source(&mount, request->user_namespace, &volume.tree, err) < 0)
			log_warning(STAYS_MAPPED, mount.source, err->message);
		else if (mapping_hinders(request, volume.tree))
			LIST_APPEND(volumes, volume);
	}
	if (setns(request->namespace, CLONE_NEWNS) < 0 || unshare(CLONE_NEWNS) < 0 ||
	    sys_mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return fail_errno(err, "cannot copy the mount namespace");
	FOR_EACH (volume, volumes)
		TRY(replace_volume(volume, err));
	*view = procfs_follow("self/ns", "mnt", O_RDONLY);
	return *view < 0 ? fail_code(err, *view, "cannot open the mount namespace") : 0;
}

void unmapped_view_choose(const struct policy *policy, const char *bundle, const struct oci_user *user,
			  int user_namespace, int *namespace)
{
	struct view_request request = {
		.policy = policy,
		.user = user,
		.bundle = bundle,
		.namespace = *namespace,
		.user_namespace = user_namespace,
	};
	bool mapped = false;
	struct error err;
	int view;

	FOR_EACH (source, policy->judged_sources)
		mapped |= source->owner_as_root;
	if (!mapped || (user->uid == 0 && user->gid == 0))
		return;
	/* A copy that was not finished is never used. The container's own namespace allows nothing more. */
	if (forked_call(make_view, &request, &view, &err) < 0) {
		log_warning(STAYS_MAPPED, "each volume", err.message);
		return;
	}
	fd_close(namespace);
	*namespace = view;
}
