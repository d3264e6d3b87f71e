/* What the source of each bind mount really is, judged by its descriptor and not by its name. */
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "base/list.h"
#include "base/text.h"
#include "host/inspect_steps.h"
#include "host/own_places.h"
#include "policy/config/mount_options.h"

#define MAX_MOUNT_TABLE (256 * MIB)

/* Numbers stand for the magics that the kernel's headers do not export. */
static const struct kernel_filesystem {
	const char *name;
	uint32_t magic; /* 0 if it has none of its own */
	enum host_file_kind kind;
} kernel_filesystems[] = {
	{ "proc", PROC_SUPER_MAGIC, HOST_FILE_PROC },
	{ "sysfs", SYSFS_MAGIC, HOST_FILE_SYS },
	{ "cgroup", CGROUP_SUPER_MAGIC, HOST_FILE_SYS },
	{ "cgroup2", CGROUP2_SUPER_MAGIC, HOST_FILE_SYS },
	{ "devpts", DEVPTS_SUPER_MAGIC, HOST_FILE_DEV },
	{ "devtmpfs", 0, HOST_FILE_DEV },
	{ "apparmorfs", AAFS_MAGIC, HOST_FILE_KERNEL },
	{ "binder", BINDERFS_SUPER_MAGIC, HOST_FILE_KERNEL },
	{ "binfmt_misc", BINFMTFS_MAGIC, HOST_FILE_KERNEL },
	{ "bpf", BPF_FS_MAGIC, HOST_FILE_KERNEL },
	{ "configfs", 0x62656570, HOST_FILE_KERNEL },
	{ "debugfs", DEBUGFS_MAGIC, HOST_FILE_KERNEL },
	{ "efivarfs", EFIVARFS_MAGIC, HOST_FILE_KERNEL },
	{ "fusectl", 0x65735543, HOST_FILE_KERNEL },
	{ "mqueue", 0x19800202, HOST_FILE_KERNEL },
	{ "nfsd", 0x6e667364, HOST_FILE_KERNEL },
	{ "nsfs", NSFS_MAGIC, HOST_FILE_KERNEL },
	{ "pidfs", 0x50494446, HOST_FILE_KERNEL },
	{ "pstore", PSTOREFS_MAGIC, HOST_FILE_KERNEL },
	{ "resctrl", RDTGROUP_SUPER_MAGIC, HOST_FILE_KERNEL },
	{ "rpc_pipefs", 0x67596969, HOST_FILE_KERNEL },
	{ "securityfs", SECURITYFS_MAGIC, HOST_FILE_KERNEL },
	{ "selinuxfs", SELINUX_MAGIC, HOST_FILE_KERNEL },
	{ "smackfs", SMACK_MAGIC, HOST_FILE_KERNEL },
	{ "tracefs", TRACEFS_MAGIC, HOST_FILE_KERNEL },
	{ "xenfs", XENFS_SUPER_MAGIC, HOST_FILE_KERNEL },
};

/* Each part is looked up when the first source needs it: most containers bind only regular files. */
struct host_cache {
	struct own_places own;
	bool has_known_inodes, knows_mounts;
	struct file_id root, dev, cgroups;
	socket_places sockets;
	oci_pairs mounts; /* from place to type, sorted */
};

static const struct kernel_filesystem *kernel_filesystem(const char *name, uint32_t magic)
{
	FOR_EACH_IN_ARRAY (filesystem, kernel_filesystems)
		if (name ? text_equal(filesystem->name, name) : magic && filesystem->magic == magic)
			return filesystem;
	return NULL;
}

/* AT_STATX_DONT_SYNC uses cached attributes, so that a dead network filesystem cannot stall this. */
static int examine(int dir, const char *path, struct statx *status, struct file_id *id)
{
	if (statx(dir, path, AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO,
		  status) < 0)
		return negative_errno();
	*id = (struct file_id){ .device = makedev(status->stx_dev_major, status->stx_dev_minor),
				.inode = status->stx_ino };
	return 0;
}

static int find_known_inodes(struct host_cache *host)
{
	struct statx status;

	if (host->has_known_inodes)
		return 0;
	TRY(examine(AT_FDCWD, "/", &status, &host->root));
	TRY(shortage_only(examine(AT_FDCWD, "/dev", &status, &host->dev)));
	TRY(shortage_only(examine(AT_FDCWD, "/sys/fs/cgroup", &status, &host->cgroups)));
	TRY(inspect_socket_places(&host->sockets));
	host->has_known_inodes = true;
	return 0;
}

static void classify_by_identity(const struct host_cache *host, struct file_id id, bool directory,
				 struct host_file *file)
{
	if (file_id_equal(id, host->root)) {
		file->kind = HOST_FILE_ROOT;
	} else if (file_id_equal(id, host->dev) ||
		   (directory && id.device == host->dev.device && id.device != host->root.device)) {
		file->kind = HOST_FILE_DEV;
	} else if (file_id_equal(id, host->cgroups)) {
		*file = (struct host_file){ .path = file->path,
					    .kind = HOST_FILE_SYS,
					    .detail = "cgroup" }; /* v1: a tmpfs */
	} else {
		FOR_EACH (place, host->sockets)
			if (file_id_equal(id, place->id))
				*file = (struct host_file){ .path = file->path,
							    .kind = directory ? HOST_FILE_SOCKET_DIRECTORY
									      : HOST_FILE_SOCKET,
							    .detail = place->socket };
	}
}

static int compare_places(const void *a, const void *b)
{
	return strcmp(((const struct oci_pair *)a)->key, ((const struct oci_pair *)b)->key);
}

static int read_mounts(struct host_cache *host, struct error *err)
{
	char *table, *line;
	int result = file_read(AT_FDCWD, "/proc/self/mounts", MAX_MOUNT_TABLE, &table, NULL);

	if (result < 0)
		return fail_code(err, result, "cannot read the host's mount table");
	while ((line = strsep(&table, "\n"))) {
		strsep(&line, " ");

		char *place = strsep(&line, " "), *type = strsep(&line, " ");

		if (type)
			LIST_APPEND(host->mounts,
				    (struct oci_pair){ .key = text_unescape_octal(place), .value = type });
	}
	if (host->mounts.items)
		qsort(host->mounts.items, host->mounts.count, sizeof(*host->mounts.items), compare_places);
	host->knows_mounts = true;
	return 0;
}

static size_t first_mount_from(oci_pairs mounts, const char *prefix)
{
	size_t low = 0, high = mounts.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strcmp(mounts.items[middle].key, prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int inspect_below(struct host_cache *host, struct source_facts *source, struct error *err)
{
	const char *prefix = text_format("%s/", source->file.path);

	if (!host->knows_mounts)
		TRY(read_mounts(host, err));
	for (size_t i = first_mount_from(host->mounts, prefix);
	     i < host->mounts.count && text_after(host->mounts.items[i].key, prefix); i++) {
		const struct kernel_filesystem *filesystem =
			kernel_filesystem(host->mounts.items[i].value, 0);
		struct host_file file = { .path = host->mounts.items[i].key };
		struct statx status;
		struct file_id id = { 0 };
		int result = filesystem ? 0 : examine(AT_FDCWD, file.path, &status, &id);

		if (shortage_only(result) < 0)
			return fail_code(err, result, "cannot examine %s", file.path);
		source->has_mounts_below = true;
		if (filesystem)
			file = (struct host_file){ .path = file.path,
						   .kind = filesystem->kind,
						   .detail = filesystem->name };
		else if (result == 0)
			classify_by_identity(host, id, S_ISDIR(status.stx_mode), &file);
		if (file.kind != HOST_FILE_ORDINARY)
			LIST_APPEND(source->below, file);
	}
	return 0;
}

static int classify_directory(struct host_cache *host, int fd, struct source_facts *source)
{
	struct host_file *file = &source->file;
	const char *socket = NULL;

	classify_by_identity(host, source->id, true, file);
	if (file->kind == HOST_FILE_ORDINARY)
		TRY(inspect_socket_in(fd, &socket));
	if (socket)
		*file = (struct host_file){ .path = file->path,
					    .kind = HOST_FILE_SOCKET_DIRECTORY,
					    .detail = text_format("%s/%s", file->path, socket),
					    .by_name = true };
	return 0;
}

static int classify(struct host_cache *host, const char *path, bool nofollow, struct source_facts *source)
{
	_cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC | (nofollow ? O_NOFOLLOW : 0));
	struct host_file *file = &source->file;
	struct statfs filesystem;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || fstatfs(fd, &filesystem) < 0)
		return negative_errno();
	TRY(link_read(AT_FDCWD, text_format("/proc/self/fd/%d", fd), &file->path));
	source->id = (struct file_id){ .device = status.st_dev, .inode = status.st_ino };
	source->is_directory = S_ISDIR(status.st_mode);
	source->uid = status.st_uid;
	source->gid = status.st_gid;
	if (source->is_directory)
		TRY(find_known_inodes(host));

	const struct kernel_filesystem *kernel = kernel_filesystem(NULL, (uint32_t)filesystem.f_type);

	if (S_ISSOCK(status.st_mode)) {
		file->kind = HOST_FILE_SOCKET;
	} else if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
		file->kind = HOST_FILE_DEVICE;
		source->is_open_device = (status.st_mode & DEFFILEMODE) == DEFFILEMODE;
		file->device = (struct device_number){ .type = S_ISCHR(status.st_mode) ? 'c' : 'b',
						       .major = major(status.st_rdev),
						       .minor = minor(status.st_rdev) };
	} else if (kernel) {
		*file = (struct host_file){ .path = file->path,
					    .kind = kernel->kind,
					    .detail = kernel->name };
	} else if (S_ISDIR(status.st_mode)) {
		return classify_directory(host, fd, source);
	}
	return 0;
}

/* A mask covers a cached image, and the state directory on which a sandbox's empty root is mounted. */
static bool shows_rootfs(const char *rootfs, const struct source_facts *source)
{
	if (!rootfs || !path_within(rootfs, source->file.path))
		return false;
	FOR_EACH (masked, source->own.held)
		if (path_within(rootfs, *masked))
			return false;
	return true;
}

static int inspect_directory(const struct inspection *inspection, const struct oci_mount *mount,
			     struct host_cache *host, struct source_facts *source, struct error *err)
{
	struct mount_options options;

	mount_options_parse(mount, &options);
	if (!options.recursive)
		return 0;
	source->brings_rootfs = shows_rootfs(inspection->rootfs, source);
	return inspect_below(host, source, err);
}

int inspect_sources(const struct inspection *inspection, struct source_facts *sources, struct error *err)
{
	const struct oci_config *config = inspection->config;
	struct source_facts *source = sources;
	struct host_cache host = { 0 };

	for (size_t i = 0; i < config->mounts.count; i++, source++) {
		const struct oci_mount *mount = &config->mounts.items[i];
		struct mount_options options;

		mount_options_parse(mount, &options);
		if (!options.bind || options.remount)
			continue;

		const char *path = path_absolute(inspection->bundle, mount->source ?: "");
		int result = classify(&host, path, options.source_nofollow, source);

		if (result < 0 && !inspection->explain_only)
			return fail_code(err, result, "cannot mount %s at %s", path, mount->destination);
		if (result < 0) {
			*source = (struct source_facts){ .error = -result };
			continue;
		}
		source->is_in_rootfs =
			inspection->rootfs && path_within(source->file.path, inspection->rootfs);
		TRY(inspect_own_places(inspection, &host.own, source, err));
		if (source->is_directory)
			TRY(inspect_directory(inspection, mount, &host, source, err));
	}
	return 0;
}
