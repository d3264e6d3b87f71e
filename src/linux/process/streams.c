/* The standard streams: a terminal, or what the caller passed. */
#include "linux/process/process_steps.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "sys/file.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

#define NULL_DEVICE makedev(1, 3)
#define PTMX_DEVICE makedev(5, 2)

/*
 * Opens `path` only if it is the expected device. By the time of an `exec`, the workload may have replaced
 * it.
 */
static int open_device(const char *path, dev_t device, int flags)
{
	_cleanup_close_ int found = sys_openat2(AT_FDCWD, path, O_PATH | O_CLOEXEC, RESOLVE_NO_MAGICLINKS);
	struct stat status;

	if (found < 0 || fstat(found, &status) < 0)
		return negative_errno();
	return S_ISCHR(status.st_mode) && status.st_rdev == device ? procfs_reopen(found, flags) : -ENODEV;
}

static bool is_on(int fd, long magic)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) == 0 && filesystem.f_type == magic;
}

int process_open_terminal(const struct process *process, int last_stream, int *master, struct error *err)
{
	const struct oci_process *spec = process->plan->spec;
	_cleanup_close_ int multiplexer = open_device("/dev/pts/ptmx", PTMX_DEVICE, O_RDWR);
	struct winsize size = { .ws_row = (unsigned short)spec->console_size.height,
				.ws_col = (unsigned short)spec->console_size.width };

	if (multiplexer < 0 || !is_on(multiplexer, DEVPTS_SUPER_MAGIC))
		return fail(err, ENODEV, "a terminal needs devpts at /dev/pts (%s)",
			    errno_text(multiplexer < 0 ? multiplexer : ENODEV));

	_cleanup_close_ int terminal =
		ioctl(multiplexer, TIOCSPTLCK, &(int){ 0 }) < 0
			? -1
			: ioctl(multiplexer, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);

	if (terminal < 0 || ioctl(terminal, TIOCSWINSZ, &size) < 0 || ioctl(terminal, TIOCSCTTY, 0) < 0 ||
	    fchown(terminal, id_on_host(&process->ids, spec->user.uid), (gid_t)-1) < 0)
		return fail_errno(err, "cannot open a terminal");
	for (int fd = STDIN_FILENO; fd <= last_stream; fd++)
		if (dup2(terminal, fd) < 0)
			return fail_errno(err, "cannot attach the terminal");
	*master = fd_take(&multiplexer);
	return 0;
}

/*
 * A stream that is opened again has an offset of its own. So this is only for those where that makes no
 * difference: a named FIFO, and a file that is appended to.
 */
static void map_stream(int fd, int user_namespace)
{
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)user_namespace };
	int flags = fcntl(fd, F_GETFL);
	struct stat status;

	if (flags < 0 || (flags & O_ACCMODE) != O_WRONLY || fstat(fd, &status) < 0 ||
	    !(S_ISREG(status.st_mode) ? flags & O_APPEND
				      : S_ISFIFO(status.st_mode) && !is_on(fd, PIPEFS_MAGIC)))
		return;

	_cleanup_close_ int tree = sys_open_tree(fd, OPEN_TREE_CLONE);
	_cleanup_close_ int mapped = tree < 0 || sys_mount_setattr(tree, 0, map) < 0
					     ? -1
					     : procfs_reopen(tree, O_WRONLY | O_APPEND | O_NONBLOCK);

	/* Otherwise the stream still works, and only cannot be opened again. */
	if (mapped >= 0 && fcntl(mapped, F_SETFL, flags) == 0)
		dup2(mapped, fd);
}

void streams_map(const struct process *process)
{
	for (int fd = STDOUT_FILENO; process->ids.first && fd <= STDERR_FILENO; fd++)
		map_stream(fd, process->user_namespace);
}

/* The user could otherwise not open /dev/stdout. A file or terminal of the caller's keeps its owner. */
static int give_pipe(const struct process *process, int fd, const struct stat *status)
{
	const struct private_ids *ids = &process->ids;
	uid_t user = id_on_host(ids, process->plan->spec->user.uid);
	mode_t of_owner = status->st_mode & S_IRWXU;

	if (status->st_uid == user)
		return 0;
	if (ids->first && status->st_uid - ids->first >= ID_RANGE_SIZE) {
		/* An id of the range must not be left on disk. */
		if (!is_on(fd, PIPEFS_MAGIC))
			return 0;
		/* It may be another container's too. With no name, it is open only to those that hold it. */
		if (status->st_uid >= ID_RANGE_SIZE)
			return fchmod(fd, of_owner | of_owner >> 3 | of_owner >> 6) < 0 ? negative_errno()
											: 0;
	}
	if (fchown(fd, user, (gid_t)-1) < 0 && errno != EPERM && errno != EINVAL && errno != EROFS)
		return negative_errno();
	return 0;
}

int streams_prepare(const struct process *process, struct error *err)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		struct stat status;

		if (fstat(fd, &status) < 0)
			return fail_errno(err, "cannot examine descriptor %d", fd);
		if (S_ISDIR(status.st_mode))
			return fail(err, EINVAL,
				    "descriptor %d would let the container out: it is a host folder", fd);

		/* Use the container's /dev/null, or its root could fchmod the host's through this stream. */
		if (S_ISCHR(status.st_mode) && status.st_rdev == NULL_DEVICE) {
			_cleanup_close_ int own = open_device("/dev/null", NULL_DEVICE, O_RDWR);

			if (own >= 0 && dup2(own, fd) < 0)
				return fail_errno(err, "cannot reopen /dev/null");
		}
		if (S_ISFIFO(status.st_mode) && give_pipe(process, fd, &status) < 0)
			return fail_errno(err, "cannot give descriptor %d to the user", fd);
	}
	return 0;
}
