#include "host/inspect_steps.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "host/wall_engines.h"
#include "sys/passwd.h"
#include "sys/root.h"

static struct file_id id_of(const struct stat *status)
{
	return (struct file_id){ .device = status->st_dev, .inode = status->st_ino };
}

static int directory_status(const struct root *root, const char *path, struct stat *status)
{
	_cleanup_close_ int fd = root_resolve(root, path, O_DIRECTORY);

	TRY(fd);
	return fstat(fd, status) < 0 ? negative_errno() : 0;
}

/* These errors describe the image. Any other, such as ENOMEM, is our failure to look at it. */
static bool is_about_image(int result)
{
	return path_is_absent(result) || result == -EXDEV || result == -ENAMETOOLONG;
}

/* Whether a directory can be mounted there: 1 or 0. A missing one will be made, unless the image lies on a
 * read-only filesystem. */
static int takes_mount(const struct root *root, const char *path, struct file_id top, struct file_id *id)
{
	struct statvfs filesystem;
	struct stat status;
	int result = directory_status(root, path, &status);

	if (result == -ENOENT)
		return fstatvfs(root->fd, &filesystem) < 0 ? negative_errno()
							   : !(filesystem.f_flag & ST_RDONLY);
	if (result < 0)
		return is_about_image(result) ? 0 : result;
	*id = id_of(&status);
	return !file_id_equal(*id, top);
}

static bool maps_to(oci_id_mappings mappings, uint32_t id, uint32_t owner)
{
	uint32_t outside;

	return id_outside(mappings, id, &outside) && outside == owner;
}

/* By the mode alone, since the workload has no capability that overrides it. */
static bool can_write(const struct oci_linux *linux_, const struct oci_user *user,
		      const struct stat *directory)
{
	bool in_group = maps_to(linux_->gid_mappings, user->gid, directory->st_gid);
	mode_t needed = S_IWOTH | S_IXOTH;

	FOR_EACH (gid, user->additional_gids)
		in_group = in_group || maps_to(linux_->gid_mappings, *gid, directory->st_gid);
	if (maps_to(linux_->uid_mappings, user->uid, directory->st_uid))
		needed = S_IWUSR | S_IXUSR;
	else if (in_group)
		needed = S_IWGRP | S_IXGRP;
	return (directory->st_mode & needed) == needed;
}

/*
 * Docker lets nobody choose a container's root, and makes a new one for each. A config does not say who wrote
 * it, so this goes by containerd's bundle and by where Docker's storage drivers keep their roots.
 */
static bool is_dockers_root(const struct inspection *inspection)
{
	static const char *const layouts[] = { "*/overlay2/*/merged",       "*/overlay/*/merged",
					       "*/fuse-overlayfs/*/merged", "*/vfs/dir/*",
					       "*/btrfs/subvolumes/*",      "*/zfs/graph/*" };
	const char *rootfs = inspection->rootfs, *id = basename(inspection->bundle);

	if (fnmatch("*/io.containerd.runtime.v[12].*/moby*", path_parent(inspection->bundle), 0) != 0)
		return false;
	FOR_EACH_IN_ARRAY (layout, layouts)
		if (fnmatch(*layout, rootfs, 0) == 0)
			return true;
	/* With containerd's image store, it is rootfs/SNAPSHOTTER/ID. */
	return text_equal(basename(rootfs), id);
}

static int inspect_image(const struct inspection *inspection, struct image_facts *image, struct error *err)
{
	const struct oci_config *config = inspection->config;
	struct oci_user user = profile_final_user(inspection->profile, &config->process.user);
	_cleanup_(root_close) struct root root = ROOT_INIT;
	struct stat top, host, home;

	TRY(root_open(inspection->rootfs, &root, err));
	if (fstat(root.fd, &top) < 0 || stat("/", &host) < 0)
		return fail_errno(err, "cannot examine %s", inspection->rootfs);
	image->is_host_root = file_id_equal(id_of(&top), id_of(&host));

	const char *data;
	struct error no_home;

	if (host_data_directory(&data, &no_home) == 0 && (data = path_real(data)) &&
	    path_within(data, inspection->rootfs))
		image->holds_data = inspection->rootfs;
	image->is_dockers = is_dockers_root(inspection);

	struct {
		const char *path;
		bool *takes;
		struct file_id id;
	} places[] = { { .path = "/tmp", .takes = &image->takes_tmp },
		       { .path = "/var/tmp", .takes = &image->takes_var_tmp },
		       { .path = "/run", .takes = &image->takes_run } };

	FOR_EACH_IN_ARRAY (place, places) {
		int takes = takes_mount(&root, place->path, id_of(&top), &place->id);

		if (takes < 0)
			return fail_code(err, takes, "cannot examine the image's %s", place->path);
		*place->takes = takes;
		for (const __typeof__(*places) *earlier = places; earlier < place; earlier++)
			*place->takes &= !earlier->id.inode || !file_id_equal(earlier->id, place->id);
	}
	image->home = env_get(config->process.env, "HOME");
	if (text_empty(image->home)) {
		struct passwd_entry entry;

		TRY(passwd_lookup(&root, user.uid, &entry, err));
		image->home = entry.home;
	}

	int result =
		text_empty(image->home) ? -ENOENT : directory_status(&root, path_clean(image->home), &home);

	if (result < 0 && !is_about_image(result))
		return fail_code(err, result, "cannot examine HOME in the image");
	image->home_missing = result == -ENOENT;
	image->home_writable = result == 0 && !file_id_equal(id_of(&home), id_of(&top)) &&
			       !file_id_equal(id_of(&home), places[0].id) &&
			       can_write(&config->linux_, &user, &home);
	return 0;
}

int inspection_tolerate(struct inspection *inspection, struct error *err)
{
	if (!inspection->explain_only)
		return error_result(err);
	LIST_APPEND(inspection->unseen, text_copy(err->message));
	return 0;
}

int inspect_host(struct inspection *inspection, struct facts *facts, struct error *err)
{
	struct source_facts *sources = NEW_ARRAY(struct source_facts, inspection->config->mounts.count + 1);
	const struct layout *layout = facts->caller.layout;

	if (wall_engine_find(&inspection->profile->settings, &facts->engine, err) < 0) {
		if (!inspection->explain_only)
			return error_result(err);
		facts->engine.problem = text_copy(err->message);
	}
	facts->fallocate_keeps_setuid = !host_kernel_is_at_least("6.1.2");
	facts->in_user_namespace = host_in_user_namespace();
	if (!facts->limits_swap)
		facts->host_has_swap = host_has_swap();
	if (!facts->limits_pids) {
		facts->root_is_host_root = host_root_is_real();
		facts->most_tasks = host_most_tasks();
	}
	facts->allowed_devices = host_devices_matching(inspection->profile->settings.allow_devices);
	if (!inspection->rootfs || inspect_image(inspection, &facts->image, err) < 0) {
		if (inspection->rootfs)
			TRY(inspection_tolerate(inspection, err));
		facts->image =
			(struct image_facts){ .takes_tmp = true, .takes_var_tmp = true, .takes_run = true };
	}
	TRY(inspect_sources(inspection, sources, err));
	if (inspection->rootfs && inspect_service_owners(inspection, sources, err) < 0)
		TRY(inspection_tolerate(inspection, err));
	inspect_destinations(inspection->config,
			     layout && layout->root.kind == ROOT_EMPTY ? NULL : inspection->rootfs, sources);
	facts->sources = sources;
	if (inspect_users(inspection, facts, err) < 0)
		TRY(inspection_tolerate(inspection, err));
	return inspect_owners(inspection, facts, sources, err);
}
