/* The guest's mounts. Nothing of the workload's runs yet, and a link in the image can only lead into the
 * image. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "init/agent/vm.h"
#include "sys/syscalls.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)
#define NEW_ROOT "/root"

/* The container's /dev, once ours covers it. */
static int shared_dev = -1;

/* A process that has only called chroot may not make a user namespace, so the mount is moved over / too. */
bool vm_mount_root(const char *unused, const char *also_unused)
{
	(void)unused;
	(void)also_unused;
	return (mkdir(NEW_ROOT, 0755) == 0 || errno == EEXIST) &&
	       sys_mount(VM_ROOT_TAG, NEW_ROOT, "virtiofs", MS_NOSUID | MS_NODEV, NULL) == 0 &&
	       chdir(NEW_ROOT) == 0 && sys_mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0;
}

/* A submount is mounted when it is first entered, with the flags that the mount above it has by then. */
bool vm_set_flags(const char *path, const char *flags)
{
	unsigned long wanted = MS_NOSUID | MS_NODEV | (strchr(flags, 'r') ? MS_RDONLY : 0) |
			       (strchr(flags, 'x') ? MS_NOEXEC : 0);
	int fd = sys_open_tree_at(AT_FDCWD, path, 0);

	return fd >= 0 && close(fd) == 0 &&
	       (strcmp(path, "/") == 0 || sys_mount(path, path, NULL, MS_BIND, NULL) == 0) &&
	       sys_mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | wanted, NULL) == 0;
}

bool vm_make_dev(const char *unused, const char *also_unused)
{
	static const struct {
		const char *path;
		unsigned major, minor;
	} nodes[] = { { "/dev/null", 1, 3 },   { "/dev/zero", 1, 5 },    { "/dev/full", 1, 7 },
		      { "/dev/random", 1, 8 }, { "/dev/urandom", 1, 9 }, { "/dev/tty", 5, 0 } };
	static const char *const links[][2] = { { "pts/ptmx", "/dev/ptmx" },
						{ "/proc/self/fd", "/dev/fd" },
						{ "/proc/self/fd/0", "/dev/stdin" },
						{ "/proc/self/fd/1", "/dev/stdout" },
						{ "/proc/self/fd/2", "/dev/stderr" } };

	(void)unused;
	(void)also_unused;
	shared_dev = open("/dev", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (shared_dev < 0 || sys_mount("tmpfs", "/dev", "tmpfs", MS_NOSUID, "mode=755,size=64m") < 0)
		return false;
	FOR_EACH_IN_ARRAY (node, nodes)
		if (mknod(node->path, S_IFCHR | 0666, makedev(node->major, node->minor)) < 0)
			return false;
	FOR_EACH_IN_ARRAY (link, links)
		if (symlink((*link)[0], (*link)[1]) < 0)
			return false;
	return true;
}

bool vm_keep_in_dev(const char *name, const char *unused)
{
	int tree = sys_open_tree_at(shared_dev, name, OPEN_TREE_CLONE | AT_RECURSIVE);
	struct stat status;

	(void)unused;
	return tree >= 0 && fstat(tree, &status) == 0 && chdir("/dev") == 0 &&
	       (S_ISDIR(status.st_mode) ? mkdir(name, 0755) : mknod(name, S_IFREG, 0)) == 0 &&
	       syscall(SYS_move_mount, tree, "", AT_FDCWD, name, MOVE_MOUNT_F_EMPTY_PATH) == 0 &&
	       close(tree) == 0;
}

bool vm_make_shm(const char *options, const char *unused)
{
	(void)unused;
	return mkdir("/dev/shm", 0755) == 0 && sys_mount("shm", "/dev/shm", "tmpfs", INERT, options) == 0;
}

bool vm_mount(const char *path, const char *type)
{
	bool is_pts = strcmp(type, "devpts") == 0;
	unsigned long flags = is_pts                       ? MS_NOSUID | MS_NOEXEC
			      : strcmp(type, "sysfs") == 0 ? INERT | MS_RDONLY
							   : INERT;

	return (access(path, F_OK) == 0 || mkdir(path, 0755) == 0) &&
	       sys_mount(type, path, type, flags, is_pts ? "ptmxmode=0666,mode=0620" : NULL) == 0;
}

bool vm_mask(const char *path, const char *unused)
{
	struct stat status;

	(void)unused;
	if (stat(path, &status) < 0)
		return errno == ENOENT || errno == ENOTDIR;
	return (S_ISDIR(status.st_mode) ? sys_mount("tmpfs", path, "tmpfs", MS_RDONLY, NULL)
					: sys_mount("/dev/null", path, NULL, MS_BIND, NULL)) == 0;
}

bool vm_make_readonly(const char *path, const char *unused)
{
	(void)unused;
	if (sys_mount(path, path, NULL, MS_BIND | MS_REC, NULL) < 0)
		return errno == ENOENT || errno == ENOTDIR;
	return sys_mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | INERT, NULL) == 0;
}
