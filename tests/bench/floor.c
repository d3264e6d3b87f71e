/*
 * floor ROOT KIND:PATH...: what the kernel takes for a container like the benchmark's. It makes the cgroups,
 * namespaces and mounts, runs /bin/true and removes the cgroups. It has no config, state, limits, seccomp
 * or checks, does not protect its binary, and trusts every path: it is no runtime.
 *
 * KIND is v1 or v2 for a cgroup, bind for a path that is bound onto itself, or a type of filesystem.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int must(long result, const char *what)
{
	if (result < 0) {
		perror(what);
		exit(1);
	}
	return (int)result;
}

static bool is(const char *item, const char *kind)
{
	return strncmp(item, kind, strlen(kind)) == 0 && item[strlen(kind)] == ':';
}

static char *path_of(const char *item)
{
	return strchr(item, ':') + 1;
}

static void join(const char *cgroup)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/tasks", cgroup);

	int fd = must(open(path, O_WRONLY), path);

	must(write(fd, "0", 1), path);
	close(fd);
}

/* The working directory is the root. */
static void add_mount(char *item)
{
	char *path = path_of(item), *place = path + 1;

	if (is(item, "v2"))
		return;
	if (is(item, "v1")) {
		char inside[PATH_MAX];

		snprintf(inside, sizeof(inside), "%.*s", (int)(strrchr(place, '/') - place), place);
		must(mkdir(inside, 0755), inside);
		must(mount(path, inside, NULL, MS_BIND, NULL), item);
	} else if (is(item, "bind")) {
		if (mount(place, place, NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
			must(-1, item);
	} else {
		path[-1] = '\0';
		mkdir(place, 0755);
		must(mount(item, place, item, 0, NULL), place);
	}
}

_Noreturn static void be_container(const char *root, char **items)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };

	for (char **item = items; *item; item++)
		if (is(*item, "v1"))
			join(path_of(*item));
	must(unshare(CLONE_NEWCGROUP), "unshare");
	must(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback), "lo");
	must(mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL), "/");
	must(mount(root, root, NULL, MS_BIND, NULL), root);
	must(chdir(root), root);
	for (char **item = items; *item; item++)
		add_mount(*item);
	must(syscall(SYS_pivot_root, ".", "."), "pivot_root");
	must(umount2(".", MNT_DETACH), "umount");
	exit(must(execl("/bin/true", "true", NULL), "/bin/true"));
}

int main(int argc, char **argv)
{
	struct clone_args arguments = {
		.flags = CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
		.exit_signal = SIGCHLD,
	};
	int status;

	if (argc < 2)
		return 2;
	for (char **item = argv + 2; *item; item++) {
		if (is(*item, "v1") || is(*item, "v2"))
			must(mkdir(path_of(*item), 0755), *item);
		if (is(*item, "v2")) {
			arguments.flags |= CLONE_INTO_CGROUP;
			arguments.cgroup = (unsigned)must(open(path_of(*item), O_PATH), *item);
		}
	}
	if (must(syscall(SYS_clone3, &arguments, sizeof(arguments)), "clone3") == 0)
		be_container(argv[1], argv + 2);
	must(wait(&status), "wait");
	for (char **item = argv + 2; *item; item++)
		if (is(*item, "v1") || is(*item, "v2"))
			must(rmdir(path_of(*item)), *item);
	return status != 0;
}
