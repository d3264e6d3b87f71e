#include "sys/procfs.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/syscalls.h"

static int handle = -1;
static bool closed;

static int get_handle(void)
{
	if (closed)
		return -EBADF;
	if (handle >= 0)
		return handle;

	_cleanup_close_ int fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statfs filesystem;

	if (fd < 0 || fstatfs(fd, &filesystem) < 0)
		return negative_errno();
	if (filesystem.f_type != PROC_SUPER_MAGIC)
		return -EXDEV;
	handle = fd_take(&fd);
	return handle;
}

int procfs_make_private(struct error *err)
{
	_cleanup_close_ int context = sys_fsopen("proc");
	int fresh = -1;

	if (context >= 0 && sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL) == 0)
		fresh = sys_fsmount(context, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
	if (fresh >= 0) {
		fd_close(&handle);
		handle = fresh;
		return 0;
	}

	/*
	 * An unprivileged caller cannot mount a procfs, so it uses the host's /proc. That mount is in the
	 * host's mount namespace, where a container with its own namespace cannot cover it.
	 */
	int result = get_handle();

	return result < 0 ? fail_code(err, result, "cannot open /proc") : 0;
}

void procfs_adopt(int procfs)
{
	fd_close(&handle);
	handle = procfs;
}

void procfs_forget(void)
{
	fd_close(&handle);
}

void procfs_close(void)
{
	procfs_forget();
	closed = true;
}

int procfs_open(const char *path, int flags)
{
	int proc = get_handle();

	if (proc < 0)
		return proc;

	int fd = sys_openat2(proc, path, flags | O_CLOEXEC,
			     RESOLVE_BENEATH | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS);

	return fd < 0 ? negative_errno() : fd;
}

int procfs_follow(const char *directory, const char *link, int flags)
{
	_cleanup_close_ int dir = procfs_open(directory, O_PATH | O_DIRECTORY);

	if (dir < 0)
		return dir;

	int fd = openat(dir, link, flags | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? negative_errno() : fd;
}

int procfs_reopen(int fd, int flags)
{
	return procfs_follow("self/fd", text_format("%d", fd), flags);
}

int procfs_read(const char *path, char **text)
{
	_cleanup_close_ int fd = procfs_open(path, O_RDONLY);

	return fd < 0 ? fd : fd_read_all(fd, 64 * MIB, text, NULL);
}

int procfs_read_stat(const char *process, oci_strings *fields)
{
	char *text;

	TRY(procfs_read(text_format("%s/stat", process), &text));

	/* The name, which is the second, may hold anything. */
	char *rest = strrchr(text, ')');

	*fields = (oci_strings){ 0 };
	while (fields->count < 2)
		LIST_APPEND(*fields, NULL);
	while (rest)
		LIST_APPEND(*fields, strsep(&rest, " \n"));
	return 0;
}

int procfs_write(const char *path, const char *text)
{
	_cleanup_close_ int fd = procfs_open(path, O_WRONLY);

	if (fd < 0)
		return fd;
	return write(fd, text, strlen(text)) < 0 ? negative_errno() : 0;
}

int procfs_enter_fd_directory(void)
{
	_cleanup_close_ int dir = procfs_open("self/fd", O_PATH | O_DIRECTORY);

	if (dir < 0)
		return dir;
	return fchdir(dir) < 0 ? negative_errno() : 0;
}
