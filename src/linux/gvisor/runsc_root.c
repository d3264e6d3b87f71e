/* The root of runsc, and the mounts that it is to show the workload: those that the container really has. */
#include "linux/gvisor/runsc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/list.h"
#include "linux/rootfs/rootfs_steps.h"
#include "sys/mount_table.h"
#include "sys/syscalls.h"

#define SOURCES "/sources"

/* The host's kernel shows itself in these. gVisor has its own of those that are replaced. */
static const struct kernel_filesystem {
	const char *type;
	bool is_replaced;
} kernel_filesystems[] = {
	{ "proc", true }, { "sysfs", true }, { "devpts", true }, { "cgroup" }, { "cgroup2" }, { "mqueue" },
};

/* One of the workload's mounts, cloned. */
struct source {
	const char *destination;
	int tree;
};
typedef OCI_LIST(struct source) source_list;

static const struct kernel_filesystem *kernel_filesystem_of(const struct mount_entry *entry)
{
	FOR_EACH_IN_ARRAY (known, kernel_filesystems)
		if (text_equal(known->type, entry->type))
			return known;
	return NULL;
}

/* The mounts below it go along, and are then no longer found. */
static int remove_kernel_filesystem(const struct mount_entry *entry, runsc_mounts *mounts)
{
	bool is_replaced = kernel_filesystem_of(entry)->is_replaced && text_equal(entry->root, "/");

	if (sys_unmount(entry->point, UNMOUNT_DETACH | UNMOUNT_NOFOLLOW) < 0)
		return negative_errno();
	if (is_replaced)
		LIST_APPEND(*mounts, (struct oci_mount){ .destination = entry->point,
							 .type = entry->type,
							 .source = entry->type });
	return 0;
}

/*
 * runsc opens the file that it mounts. Any other still shows through the mount above it, as a mask does.
 * Only /dev is gVisor's own, with the usual devices.
 */
static bool can_be_mounted(int top, const struct stat *status)
{
	return S_ISDIR(status->st_mode) ||
	       (S_ISREG(status->st_mode) &&
		syscall(SYS_faccessat2, top, "", R_OK, AT_EACCESS | AT_EMPTY_PATH) == 0);
}

static int take_mount(const struct mount_entry *entry, source_list *sources, runsc_mounts *mounts)
{
	_cleanup_close_ int top = mount_entry_open(entry);
	struct stat status;

	if (top == -ESTALE || top == -EACCES || text_equal(entry->point, "/"))
		return 0;
	if (top < 0 || fstat(top, &status) < 0)
		return top < 0 ? top : negative_errno();
	if (kernel_filesystem_of(entry))
		return remove_kernel_filesystem(entry, mounts);
	if (!can_be_mounted(top, &status))
		return text_equal(path_parent(entry->point), "/dev") && !S_ISCHR(status.st_mode) ? -EOPNOTSUPP
												 : 0;
	if (!text_equal(entry->point, "/dev"))
		LIST_APPEND(*sources, (struct source){ .destination = entry->point, .tree = fd_take(&top) });
	return 0;
}

/* gVisor judges writing and executing by its own flags. The host's still hold beneath them. */
static oci_strings options_like(const struct statvfs *host)
{
	return strings_split(text_format("rbind nosuid nodev %s %s", host->f_flag & ST_RDONLY ? "ro" : "rw",
					 host->f_flag & ST_NOEXEC ? "noexec" : ""),
			     " ");
}

/* Binds `source` at `path` in the working directory, which is to be the root. */
static int bind_at(int source, const char *path, struct error *err)
{
	struct stat status;

	if (fstat(source, &status) < 0 ||
	    (S_ISDIR(status.st_mode) ? mkdir(path + 1, 0755) : mknod(path + 1, S_IFREG, 0)) < 0)
		return fail_errno(err, "cannot make %s", path);

	_cleanup_close_ int target = open(path + 1, O_PATH | O_CLOEXEC);

	return mount_attach(source, target, err);
}

/* runsc takes paths, and one inside a volume could be made to lead elsewhere. So each gets one of ours. */
static int add_source(const struct source *source, runsc_mounts *mounts, struct error *err)
{
	const char *path = text_format(SOURCES "/%zu", mounts->count);
	_cleanup_close_ int tree = mount_clone(source->tree, true);
	struct statvfs flags;

	if (!text_is_utf8(source->destination))
		return fail(err, EILSEQ, "runsc takes only paths in UTF-8");
	if (tree < 0 || fstatvfs(tree, &flags) < 0)
		return fail_code(err, tree < 0 ? tree : errno, "cannot bind it");
	LIST_APPEND(*mounts, (struct oci_mount){ .destination = source->destination,
						 .type = "bind",
						 .source = path,
						 .options = options_like(&flags) });
	return bind_at(tree, path, err);
}

static int parents_first(const void *a, const void *b)
{
	return strcmp(((const struct mount_entry *)a)->point, ((const struct mount_entry *)b)->point);
}

static int list_sources(source_list *sources, runsc_mounts *mounts, struct error *err)
{
	mount_table table;

	if (sys_mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return fail_errno(err, "cannot stop its mounts from reaching the container");
	TRY(mount_table_read(&table, err));
	qsort(table.items, table.count, sizeof(*table.items), parents_first);
	FOR_EACH (entry, table) {
		int result = take_mount(entry, sources, mounts);

		if (result < 0)
			return fail_code(err, result, "the mount at %s", entry->point);
	}
	return 0;
}

/* wall-proxy opens ptys through the container's /dev. runsc gets an empty one for its mount points. */
static int cover_dev(struct error *err)
{
	_cleanup_close_ int empty = -1,
			    dev = sys_openat2(AT_FDCWD, "/dev", O_PATH | O_CLOEXEC, RESOLVE_NO_SYMLINKS);

	if (dev < 0)
		return fail_errno(err, "cannot open /dev");
	TRY(mount_new("tmpfs", "dev", strings_split("mode=755 size=64k", " "), ATTRIBUTES_INERT, &empty,
		      err));
	return mount_attach(empty, dev, err);
}

/* A copy, so that the installed file is out of reach. A static glibc does not start from a bare descriptor.
 */
static int add_init(int program, runsc_mounts *mounts, struct error *err)
{
	_cleanup_close_ int copy = open("init", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
	ssize_t count = copy < 0 ? -1 : 1;

	for (off_t offset = 0; count > 0;)
		count = sendfile(copy, program, &offset, MIB);
	if (count < 0 || fchmod(copy, 0555) < 0)
		return fail_errno(err, "cannot copy " INIT_NAME);
	LIST_APPEND(*mounts, (struct oci_mount){ .destination = RUNSC_INIT,
						 .type = "bind",
						 .source = "/init",
						 .options = strings_split("ro", " ") });
	return 0;
}

int runsc_enter_root(const struct runsc *runsc, runsc_mounts *mounts, struct error *err)
{
	static const char *const directories[] = { SOURCES, RUNSC_BUNDLE, "/dev", "/tmp" };
	_cleanup_close_ int root = -1, old_root = open("/", O_PATH | O_CLOEXEC),
			    null = open("/dev/null", O_PATH | O_CLOEXEC);
	source_list sources = { 0 };

	TRY(list_sources(&sources, mounts, err));
	TRY(cover_dev(err));

	_cleanup_close_ int workload = mount_clone(old_root, true), own_null = mount_clone(null, false);

	if (workload < 0 || own_null < 0)
		return fail_code(err, workload < 0 ? workload : own_null,
				 "cannot bind the root and /dev/null");
	TRY(mount_new("tmpfs", "runsc", strings_split("mode=755 size=16m", " "),
		      MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, &root, err));
	TRY(mount_attach(root, old_root, err));
	if (fchdir(root) < 0)
		return fail_errno(err, "cannot enter it");
	FOR_EACH_IN_ARRAY (path, directories)
		if (mkdir(*path + 1, 0755) < 0)
			return fail_errno(err, "cannot make %s", *path);
	TRY(bind_at(workload, RUNSC_ROOTFS, err));
	TRY(bind_at(own_null, "/dev/null", err));
	TRY(bind_at(runsc->procfs, "/proc", err));
	FOR_EACH (source, sources)
		if (add_source(source, mounts, err) < 0)
			return fail_within(err, "the mount at %s", source->destination);
	TRY(add_init(runsc->init_program, mounts, err));
	if (syscall(SYS_pivot_root, ".", ".") < 0 || sys_unmount(".", UNMOUNT_DETACH) < 0 || chdir("/") < 0)
		return fail_errno(err, "cannot change to it");
	return 0;
}
