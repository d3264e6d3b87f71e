/* For `userns`: makes the user namespace, and tries whether the root and each volume can be id-mapped. */
#include "host/inspect_steps.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "host/id_ranges.h"
#include "policy/config/mount_options.h"
#include "sys/id_maps.h"
#include "sys/passwd.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

struct mount_trial {
	const char *what, *path;
	struct file_id judged; /* zero if it may be any file */
	bool recursive, nofollow;
};

struct trials {
	int user_namespace;
	OCI_LIST(uint64_t) mappable; /* ids of mounts; closing a trial is slow, so each is tried once */
	const char *obstacle;
};

/* The first to come are the last to be left out. */
static struct private_ids needed_ids(const struct inspection *inspection, const struct source_facts *sources)
{
	const struct oci_config *config = inspection->config;
	struct oci_user user = profile_final_user(inspection->profile, &config->process.user);
	struct private_ids ids = { 0 };
	struct stat root;
	uint32_t id;

	private_ids_add_user(&ids, &user);
	if (inspection->rootfs && stat(inspection->rootfs, &root) == 0)
		private_ids_add_user(&ids, &(struct oci_user){ .uid = root.st_uid, .gid = root.st_gid });
	FOR_EACH (mount, config->mounts) {
		const struct source_facts *source = &sources[mount - config->mounts.items];

		private_ids_add(&ids, source->uid);
		private_ids_add(&ids, source->gid);
		FOR_EACH (option, mount->options)
			if (mount_parameter_id(*option, &id))
				private_ids_add(&ids, id);
	}
	FOR_EACH (device, config->linux_.devices) {
		private_ids_add(&ids, (uint32_t)device->uid.value);
		private_ids_add(&ids, (uint32_t)device->gid.value);
	}
	return ids;
}

/* For an entrypoint that drops to one of them, and for `exec`. */
static void add_image_accounts(const char *rootfs, struct private_ids *ids)
{
	_cleanup_(root_close) struct root image = ROOT_INIT;
	struct error ignored;

	if (!rootfs || root_open(rootfs, &image, &ignored) < 0)
		return;

	passwd_entries accounts = passwd_list(&image);

	FOR_EACH (account, accounts) {
		private_ids_add(ids, account->uid);
		private_ids_add(ids, account->gid);
	}
}

static bool has_all(const struct private_ids *ids, const struct private_ids *needed)
{
	FOR_EACH (id, needed->high)
		if (!private_ids_have(ids, *id))
			return false;
	return true;
}

static bool has_image(const struct facts *facts)
{
	return !facts->caller.layout || facts->caller.layout->root.kind != ROOT_EMPTY;
}

/* A map cannot be added to, so a container that needs other high ids than its pod gets a range of its own. */
static void choose_ids(const struct inspection *inspection, struct facts *facts)
{
	facts->users.ids = needed_ids(inspection, facts->sources);
	if (inspection->peer_ids.first && has_all(&inspection->peer_ids, &facts->users.ids)) {
		facts->users.ids = inspection->peer_ids;
		facts->users.peer_id = inspection->peer_id;
	} else if (has_image(facts)) {
		add_image_accounts(inspection->rootfs, &facts->users.ids);
	}
}

static const char *obstacle_in_kernel(void)
{
	char *most;

	if (!host_kernel_is_at_least("5.19"))
		return "Linux before 5.19 cannot put an overlay on id-mapped mounts";

	int result = procfs_read("sys/user/max_user_namespaces", &most);

	if (result == -ENOENT || (result == 0 && text_equal(text_trim(most), "0")))
		return "user namespaces are turned off (user.max_user_namespaces)";
	return NULL;
}

static int make_namespace(struct inspection *inspection, struct private_ids *ids, struct error *err)
{
	if (inspection->explain_only)
		ids->first = TRIAL_ID_RANGE;
	else
		TRY(id_range_reserve(&ids->first, &inspection->users->reservation, err));
	fd_close(&inspection->users->namespace);
	/* Its owner is the range's last id, which nobody has. Root is also the uid of some other containers.
	 */
	return user_namespace_make_as_root(private_ids_mappings(ids), ids->first + ID_RANGE_SIZE - 1,
					   &inspection->users->namespace, err);
}

/* 1 or 0. Any other error, such as ENOMEM, says nothing of the filesystem, and must not weaken the wall. */
static int can_map(int tree, int user_namespace)
{
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)user_namespace };

	if (sys_mount_setattr(tree, AT_RECURSIVE, map) == 0)
		return 1;
	return errno == EINVAL || errno == EPERM ? 0 : negative_errno();
}

static bool is_known(const struct trials *trials, uint64_t mount)
{
	FOR_EACH (id, trials->mappable)
		if (*id == mount)
			return true;
	return false;
}

static int try_path(struct trials *trials, const struct mount_trial *trial, struct error *err)
{
	if (trials->obstacle)
		return 0;

	_cleanup_close_ int fd = open(trial->path, O_PATH | O_CLOEXEC | (trial->nofollow ? O_NOFOLLOW : 0));
	struct statx status;
	struct file_id id;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0)
		return fail_errno(err, "cannot examine %s", trial->path);
	if (!trial->recursive && is_known(trials, status.stx_mnt_id))
		return 0;
	/* A workload could otherwise put a link there for a moment, to a filesystem that cannot be mapped. */
	if (trial->judged.inode && (fd_identify(fd, &id) < 0 || !file_id_equal(id, trial->judged)))
		return fail(err, ESTALE, "%s: the source has changed since the profile judged it",
			    trial->path);

	_cleanup_close_ int tree = sys_open_tree(fd, OPEN_TREE_CLONE | (trial->recursive ? AT_RECURSIVE : 0));
	int result = tree < 0 ? negative_errno() : can_map(tree, trials->user_namespace);

	if (result < 0)
		return fail_code(err, result, "cannot try to id-map %s", trial->path);
	if (result)
		LIST_APPEND(trials->mappable, status.stx_mnt_id);
	else
		trials->obstacle = text_format("the kernel cannot id-map %s %.300s%s", trial->what,
					       trial->path, trial->recursive ? ", or a mount below it" : "");
	return 0;
}

static int try_source(struct trials *trials, const char *bundle, const struct oci_mount *mount,
		      const struct source_facts *source, struct error *err)
{
	struct mount_options options;

	mount_options_parse(mount, &options);

	struct mount_trial trial = { .what = "the volume",
				     .path = path_absolute(bundle, mount->source),
				     .judged = source->id,
				     .recursive = source->has_mounts_below,
				     .nofollow = options.source_nofollow };

	return try_path(trials, &trial, err);
}

static int mount_detached(const char *type, const char *key, const char *value)
{
	_cleanup_close_ int context = sys_fsopen(type);

	if (context < 0 || sys_fsconfig(context, FSCONFIG_SET_STRING, key, value) < 0 ||
	    sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL) < 0)
		return negative_errno();

	int tree = sys_fsmount(context, 0);

	return tree < 0 ? negative_errno() : tree;
}

/* A kernel that cannot take a layer from a detached mount cannot id-map an overlay either. */
static int can_map_overlay(int user_namespace)
{
	_cleanup_close_ int layers = mount_detached("tmpfs", "mode", "700");

	TRY(layers);
	if (mkdirat(layers, "a", 0700) < 0 || mkdirat(layers, "b", 0700) < 0)
		return negative_errno();

	_cleanup_close_ int overlay = mount_detached(
		"overlay", "lowerdir", text_format("/proc/self/fd/%d/a:/proc/self/fd/%d/b", layers, layers));

	if (overlay < 0)
		return overlay == -EINVAL || overlay == -ENODEV ? 0 : overlay;
	return can_map(overlay, user_namespace);
}

/* On Docker's root the scratch space is made of overlays, which Docker must see without the mapping. */
static int try_engine_scratch(struct trials *trials, const char *rootfs, struct error *err)
{
	struct statfs filesystem;

	if (trials->obstacle ||
	    (statfs(rootfs, &filesystem) == 0 && filesystem.f_type == OVERLAYFS_SUPER_MAGIC))
		return 0;

	int result = can_map_overlay(trials->user_namespace);

	if (result == 0)
		trials->obstacle =
			"the kernel cannot id-map an overlay, as the scratch space on Docker's root is";
	return result < 0 ? fail_code(err, result, "cannot try to id-map an overlay") : 0;
}

static int try_all(const struct inspection *inspection, struct facts *facts, struct error *err)
{
	const struct layout *layout = facts->caller.layout;
	struct trials trials = { .user_namespace = inspection->users->namespace };
	struct mount_trial root = { .what = "the root", .path = inspection->rootfs, .recursive = true },
			   box = { .what = "the box's files in",
				   .path = layout ? layout->box.directory : NULL };

	if (root.path && has_image(facts))
		TRY(try_path(&trials, &root, err));
	if (root.path && facts->image.is_dockers)
		TRY(try_engine_scratch(&trials, root.path, err));
	if (box.path)
		TRY(try_path(&trials, &box, err));
	for (size_t i = 0; i < inspection->config->mounts.count; i++)
		if (source_needs_id_mapping(&facts->sources[i]))
			TRY(try_source(&trials, inspection->bundle, &inspection->config->mounts.items[i],
				       &facts->sources[i], err));
	facts->users.obstacle = trials.obstacle;
	return 0;
}

void held_users_close(struct held_users *users)
{
	fd_close(&users->namespace);
	fd_close(&users->reservation);
}

int inspect_users(struct inspection *inspection, struct facts *facts, struct error *err)
{
	if (!users_are_wanted(inspection->profile, inspection->config, facts))
		return 0;
	choose_ids(inspection, facts);
	facts->users.obstacle = obstacle_in_kernel();
	if (users_obstacle(inspection->profile, inspection->config, facts))
		return 0;
	if (geteuid() != 0)
		return fail(err, EPERM, "assumed that the kernel can id-map the root and every volume");

	int result = facts->users.peer_id ? 0 : make_namespace(inspection, &facts->users.ids, err);

	/* As in a chroot, under a filter or with a read-only /run. No workload can bring those about. */
	if (result == -EPERM || result == -EACCES || result == -EROFS) {
		facts->users.obstacle = result == -EROFS
						? "/run is read-only, and its ids could not be recorded"
						: "agentbox may not make a user namespace here";
		return 0;
	}
	return result < 0 ? fail_within(err, "userns") : try_all(inspection, facts, err);
}
