/* The mounts that runsc is to show the workload: those that the container really has. */
#include "linux/walls/runsc.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "linux/rootfs/rootfs_steps.h"
#include "sys/syscalls.h"

/*
 * runsc opens the file that it mounts. Any other still shows through the mount above it, as a mask does.
 * Only /dev is gVisor's own, with the usual devices.
 */
static bool can_be_mounted(const struct shown_mount *mount)
{
	return S_ISDIR(mount->type) || (S_ISREG(mount->type) && syscall(SYS_faccessat2, mount->top, "", R_OK,
									AT_EACCESS | AT_EMPTY_PATH) == 0);
}

/*
 * Each mount costs gVisor a connection and up to six threads, and a sandbox has dozens from the host's /etc.
 * A read-only one shows just as well through the one above it, if gVisor has the same flags for that.
 */
static bool shows_through(const struct shown_mount *mount, shown_mounts shown)
{
	const unsigned long judged = ST_RDONLY | ST_NOEXEC;
	const struct shown_mount *above = NULL;

	for (const struct shown_mount *earlier = shown.items; earlier < mount; earlier++)
		if (path_within(mount->destination, earlier->destination))
			above = earlier;
	return above && !mount->kernel_type && !path_within(mount->destination, "/dev") &&
	       (mount->flags & judged) == ST_RDONLY && (above->flags & judged) == ST_RDONLY;
}

/* gVisor judges writing and executing by its own flags. The host's still hold beneath them. */
static oci_strings options_like(unsigned long flags)
{
	return strings_split(text_format("rbind nosuid nodev %s %s", flags & ST_RDONLY ? "ro" : "rw",
					 flags & ST_NOEXEC ? "noexec" : ""),
			     " ");
}

/* runsc takes paths, and one inside a volume could be made to lead elsewhere. So each gets one of ours. */
static int add_bind(const struct shown_mount *mount, runsc_mounts *mounts, struct error *err)
{
	const char *path = text_format("/sources/%zu", mounts->count);
	_cleanup_close_ int tree = mount_clone(mount->top, true);

	if (!text_is_utf8(mount->destination))
		return fail(err, EILSEQ, "runsc takes only paths in UTF-8");
	if (tree < 0)
		return fail_code(err, tree, "cannot bind it");
	LIST_APPEND(*mounts, (struct oci_mount){ .destination = mount->destination,
						 .type = "bind",
						 .source = path,
						 .options = options_like(mount->flags) });
	return engine_root_attach(tree, path, err);
}

/*
 * sem_open links its file to a second name. In a filesystem of the host's, gVisor takes the two for different
 * files, and a waiter is never woken. So it gets a tmpfs of its own, of the same size.
 */
static bool add_own_shm(const struct shown_mount *mount, runsc_mounts *mounts)
{
	struct statfs host;

	/* One with files in it is a volume. Only the top's inode is in use in an empty one. */
	if (!text_equal(mount->destination, "/dev/shm") || (mount->flags & ST_RDONLY) ||
	    fstatfs(mount->top, &host) < 0 || host.f_type != TMPFS_MAGIC || host.f_files - host.f_ffree != 1)
		return false;

	const char *options =
		text_format("nosuid nodev mode=1777 size=%llu %s",
			    (unsigned long long)host.f_blocks * (unsigned long long)host.f_bsize,
			    mount->flags & ST_NOEXEC ? "noexec" : "");

	LIST_APPEND(*mounts, (struct oci_mount){ .destination = mount->destination,
						 .type = "tmpfs",
						 .source = "shm",
						 .options = strings_split(options, " ") });
	return true;
}

static int add_mount(const struct shown_mount *mount, runsc_mounts *mounts, struct error *err)
{
	const char *type = mount->kernel_type;

	if (type && !text_equal(type, "mqueue"))
		LIST_APPEND(*mounts,
			    (struct oci_mount){
				    .destination = mount->destination,
				    .type = type,
				    .source = type,
				    .options = strings_split(mount->flags & ST_RDONLY ? "ro" : "rw", " ") });
	if (type || text_equal(mount->destination, "/") || text_equal(mount->destination, "/dev"))
		return 0;
	if (add_own_shm(mount, mounts))
		return 0;
	if (can_be_mounted(mount))
		return add_bind(mount, mounts, err);
	if (text_equal(path_parent(mount->destination), "/dev") && !S_ISCHR(mount->type))
		return fail(err, EOPNOTSUPP, "gVisor cannot have it in its /dev; mount it elsewhere");
	return 0;
}

/* wall-proxy opens ptys through the container's /dev. runsc gets an empty one for its mount points. */
static int cover_dev(struct error *err)
{
	_cleanup_close_ int empty = -1, dev = sys_openat2(AT_FDCWD, ENGINE_ROOTFS "/dev", O_PATH | O_CLOEXEC,
							  RESOLVE_NO_SYMLINKS);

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
	int result = copy < 0 || fchmod(copy, 0555) < 0 ? negative_errno() : fd_copy_whole(program, copy);

	if (result < 0)
		return fail_code(err, result, "cannot copy " INIT_NAME);
	LIST_APPEND(*mounts, (struct oci_mount){ .destination = RUNSC_INIT,
						 .type = "bind",
						 .source = "/init",
						 .options = strings_split("ro", " ") });
	return 0;
}

int runsc_enter_root(const struct runsc *runsc, runsc_mounts *mounts, struct error *err)
{
	shown_mounts shown = { 0 };

	TRY(engine_root_list(&shown, err));
	TRY(engine_root_make(err));
	TRY(engine_root_attach(runsc->procfs, "/proc", err));
	FOR_EACH (mount, shown)
		if (!shows_through(mount, shown) && add_mount(mount, mounts, err) < 0)
			return fail_within(err, "the mount at %s", mount->destination);
	TRY(add_init(runsc->init_program, mounts, err));
	TRY(engine_root_enter(err));
	if (mkdir(RUNSC_BUNDLE, 0755) < 0)
		return fail_errno(err, "cannot make its bundle");
	return cover_dev(err);
}
