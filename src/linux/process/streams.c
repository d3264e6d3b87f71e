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

int process_open_terminal(const struct oci_process *spec, int last_stream, int *master, struct error *err)
{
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
	    fchown(terminal, spec->user.uid, (gid_t)-1) < 0)
		return fail_errno(err, "cannot open a terminal");
	for (int fd = STDIN_FILENO; fd <= last_stream; fd++)
		if (dup2(terminal, fd) < 0)
			return fail_errno(err, "cannot attach the terminal");
	*master = fd_take(&multiplexer);
	return 0;
}

int streams_prepare(const struct oci_user *user, struct error *err)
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
		/*
		 * Give a pipe to the container's user, who could otherwise not open /dev/stdout. A file or
		 * terminal of the caller's keeps its owner.
		 */
		if (S_ISFIFO(status.st_mode) && status.st_uid != user->uid &&
		    fchown(fd, user->uid, (gid_t)-1) < 0 && errno != EPERM && errno != EINVAL &&
		    errno != EROFS)
			return fail_errno(err, "cannot give descriptor %d to the user", fd);
	}
	return 0;
}
