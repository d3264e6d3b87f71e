/* Behind a wall, what the runtime's child does on the host: becomes the user, confines itself, and runs. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init/agent/vm.h"
#include "protocol/packets.h"
#include "sys/syscalls.h"

#define EXIT_EXECVE_FAILED 255
/* The numbers of these two sockets once the process's own descriptors are in place. */
#define SESSION (INIT_TO_MONITOR + 1)
#define FOR_LISTENER (SESSION + 1)
#define FIRST_FREE (FOR_LISTENER + 1)

/* Each is first moved out of the way, so that none is overwritten before it is placed. */
static bool place_descriptors(const struct session_fds *fds)
{
	int terminal = fds->numbered[WALL_TERMINAL];
	int unsent = terminal >= 0 ? terminal : open("/dev/null", O_RDWR | O_CLOEXEC);
	const int places[SESSION] = {
		fds->numbered[STDIN_FILENO],     fds->numbered[STDOUT_FILENO],
		fds->numbered[STDERR_FILENO],    [INIT_FROM_MONITOR] = fds->numbered[WALL_FROM_MONITOR],
		[HELPER_REQUEST] = fds->request, [INIT_TO_MONITOR] = fds->numbered[WALL_TO_MONITOR]
	};
	int moved[SESSION];

	if (setsid() < 0 || (terminal >= 0 && ioctl(terminal, TIOCSCTTY, 0) < 0))
		return false;
	for (int number = 0; number < SESSION; number++)
		moved[number] =
			fcntl(places[number] >= 0 ? places[number] : unsent, F_DUPFD_CLOEXEC, FIRST_FREE);
	for (int number = 0; number < SESSION; number++)
		if (dup2(moved[number], number) < 0)
			return false;
	return true;
}

/* gVisor has mounted a /proc that shows the agent's pid namespace. Process 1 of the new one replaces it. */
static bool enter_workload(void)
{
	if (!in_gvisor)
		return vm_enter_workload();
	return getpid() != 1 ||
	       (sys_unmount("/proc", UNMOUNT_DETACH) == 0 &&
		sys_mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) == 0);
}

static bool set_rlimits(const struct wall_setup *setup)
{
	for (unsigned resource = 0; resource < ARRAY_SIZE(setup->rlimits); resource++) {
		struct rlimit wanted = { setup->rlimits[resource][0], setup->rlimits[resource][1] }, now;

		/* gVisor lets some be set only by its config, where they already are. */
		if ((setup->rlimits_set >> resource & 1) &&
		    (getrlimit(resource, &now) < 0 || memcmp(&now, &wanted, sizeof(now)) != 0) &&
		    setrlimit(resource, &wanted) < 0)
			return false;
	}
	return true;
}

bool agent_write_file(int dir, const char *path, const char *text)
{
	int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	return fd >= 0 && write(fd, text, strlen(text)) >= 0 && close(fd) == 0;
}

static bool write_map(const char *path, uint32_t id)
{
	char line[32];

	snprintf(line, sizeof(line), "%u 0 1\n", id);
	return agent_write_file(AT_FDCWD, path, line);
}

/* Linux takes a gid map from a process without privilege only once setgroups is denied. gVisor has no such
 * file. */
static bool map_ids(const struct wall_setup *setup)
{
	return setresuid(0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) == 0 &&
	       unshare(CLONE_NEWUSER) == 0 && write_map("/proc/self/uid_map", setup->uid) &&
	       (in_gvisor || agent_write_file(AT_FDCWD, "/proc/self/setgroups", "deny")) &&
	       write_map("/proc/self/gid_map", setup->gid);
}

static bool set_capabilities(const struct wall_setup *setup)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		sets[i] =
			(struct __user_cap_data_struct){ .effective = (uint32_t)(setup->effective >> 32 * i),
							 .permitted = (uint32_t)(setup->permitted >> 32 * i),
							 .inheritable =
								 (uint32_t)(setup->inheritable >> 32 * i) };
	if (syscall(SYS_capset, &header, sets) < 0)
		return false;
	/* Root needs no ambient set, which gVisor lacks. */
	for (int number = 0; number < 64 && setup->uid != 0; number++)
		if ((setup->ambient >> number & 1) &&
		    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0) < 0)
			return false;
	return true;
}

static bool become_user(const struct wall_setup *setup, const gid_t *groups)
{
	if (setup->maps_ids ? !map_ids(setup) : setgroups(setup->group_count, groups) < 0)
		return false;
	for (int number = 0; prctl(PR_CAPBSET_READ, number, 0, 0, 0) >= 0; number++)
		if (!(setup->bounding >> number & 1) && prctl(PR_CAPBSET_DROP, number, 0, 0, 0) < 0)
			return false;
	return prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0 &&
	       setresgid(setup->gid, setup->gid, setup->gid) == 0 &&
	       setresuid(setup->uid, setup->uid, setup->uid) == 0 &&
	       prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 &&
	       set_capabilities(setup);
}

static bool load_filter(const struct sock_fprog *filter, bool listens)
{
	int listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
				    listens ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0, filter);

	return listener >= 0 &&
	       (!listens || (packet_send(FOR_LISTENER, "", 1, listener) && close(listener) == 0));
}

static bool confine(const struct wall_setup *setup)
{
	struct sock_filter *next = (struct sock_filter *)(setup + 1);
	struct sock_fprog filters[WALL_FILTERS];

	for (size_t i = 0; i < WALL_FILTERS; next += setup->filter_lengths[i++])
		filters[i] = (struct sock_fprog){ .len = (unsigned short)setup->filter_lengths[i],
						  .filter = next };

	const gid_t *groups = (const gid_t *)(void *)next;

	umask(setup->umask);
	if (!set_rlimits(setup) || !become_user(setup, groups) ||
	    chdir((const char *)(groups + setup->group_count)) < 0 ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return false;
	FOR_EACH_IN_ARRAY (filter, filters)
		if (filter->len > 0 &&
		    !load_filter(filter, filter == &filters[WALL_FILTERS - 1] && setup->last_filter_listens))
			return false;
	return true;
}

static const struct wall_setup *map_setup(int fd)
{
	off_t size = lseek(fd, 0, SEEK_END);
	const struct wall_setup *setup =
		size < 0 ? MAP_FAILED : mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (setup != MAP_FAILED && setup->version != WALL_VERSION)
		errno = EPROTONOSUPPORT;
	return setup == MAP_FAILED || setup->version != WALL_VERSION ? NULL : setup;
}

static void tell(int session, int type, int value)
{
	(void)!write(session, &(struct init_message){ .type = type, .value = value },
		     sizeof(struct init_message));
}

/* Its descriptors are closed before it can be traced, and while it cannot be refused the calls. */
static bool prepare(int *session, const struct session_fds *fds, bool is_init, struct command_line *line)
{
	const struct wall_setup *setup = map_setup(fds->setup);
	int for_listener = fcntl(in_gvisor ? *session : vm_listener_socket, F_DUPFD_CLOEXEC, FIRST_FREE);
	sigset_t none;

	sigemptyset(&none);
	*session = fcntl(*session, F_DUPFD_CLOEXEC, FIRST_FREE);
	if (!setup || !enter_workload() || !place_descriptors(fds) ||
	    dup3(for_listener, FOR_LISTENER, O_CLOEXEC) < 0 || dup3(*session, SESSION, O_CLOEXEC) < 0)
		return false;
	*session = SESSION;
	return sys_close_range(FIRST_FREE, LAST_FD, 0) == 0 &&
	       (is_init || (command_line_read(HELPER_REQUEST, line) &&
			    sys_close_range(STDERR_FILENO + 1, SESSION - 1, 0) == 0 &&
			    sigprocmask(SIG_SETMASK, &none, NULL) == 0)) &&
	       confine(setup);
}

void process_become(int session, const struct session_fds *fds)
{
	bool is_init = fds->numbered[WALL_FROM_MONITOR] >= 0;
	struct command_line line;

	if (!prepare(&session, fds, is_init, &line)) {
		tell(session, INIT_START_FAILED, errno);
		_exit(EXIT_FAILURE);
	}
	tell(session, WALL_STARTED, 0);
	if (is_init) {
		sys_close_range(SESSION, LAST_FD, 0);
		_exit(init_run());
	}
	execve(line.path, line.argv, line.envp);

	const char *reason = strerror(errno);

	dprintf(STDERR_FILENO, "exec %s: %c%s\n", line.path, tolower(*reason), reason + 1);
	_exit(EXIT_EXECVE_FAILED);
}
