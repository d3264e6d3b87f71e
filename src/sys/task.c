#include "sys/task.h"

#include <limits.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

#define STAT_START_TIME_INDEX 22
#define ID_IS_PIDFD 3 /* P_PIDFD, which glibc names only since 2.36 */
#define PIDFD_WANT_EXIT (1U << 3)

void task_close(struct task *task)
{
	fd_close(&task->pidfd);
}

int task_clone(uint64_t flags, int cgroup_fd, struct task *child, struct error *err)
{
	int pidfd = -1;
	struct clone_args arguments = {
		.flags = flags | CLONE_PIDFD | (cgroup_fd >= 0 ? CLONE_INTO_CGROUP : 0),
		.pidfd = (uintptr_t)&pidfd,
		.exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD,
		.cgroup = cgroup_fd >= 0 ? (uint64_t)cgroup_fd : 0,
	};
	long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (pid < 0 && errno == ENOSYS)
		return fail(err, ENOSYS,
			    "a seccomp filter hides clone3, as in an ordinary container; " NESTING_REMEDY);
	if (pid < 0 && (flags & CLONE_NEWUSER) && (errno == EPERM || errno == ENOSPC))
		return fail_errno(err, "cannot make a user namespace (see `agentbox doctor`)");
	if (pid < 0)
		return fail_errno(err, "cannot start a process");
	*child = (struct task){ .pid = (pid_t)pid, .pidfd = pid > 0 ? pidfd : -1 };
	return 0;
}

int task_spawn(int (*run)(void *argument), void *argument, struct task *child, struct error *err)
{
	return task_spawn_with(run, argument, 0, child, err);
}

int task_spawn_with(int (*run)(void *argument), void *argument, int flags, struct task *child,
		    struct error *err)
{
	_Alignas(16) static char stack[64 * KIB];
	int pidfd = -1;

	flags |= CLONE_VFORK | CLONE_PIDFD | SIGCHLD;
#ifndef SANITIZED /* which would leave the child's frames marked in our memory */
	flags |= CLONE_VM;
#endif
	pid_t pid = clone(run, stack + sizeof(stack), flags, argument, &pidfd);

	if (pid < 0)
		return fail_errno(err, "cannot start a process");
	*child = (struct task){ .pid = pid, .pidfd = pidfd };
	return 0;
}

/* On a virtual machine the scheduler takes an idle processor for a busy one, and queues a child behind us. */
void task_move_to_other_cpu(pid_t pid)
{
	cpu_set_t allowed, others;
	int here = sched_getcpu();

	if (here < 0 || sched_getaffinity(pid, sizeof(allowed), &allowed) < 0)
		return;
	others = allowed;
	CPU_CLR(here, &others);
	if (sched_setaffinity(pid, sizeof(others), &others) == 0)
		sched_setaffinity(pid, sizeof(allowed), &allowed);
}

int task_exit_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int task_wait(pid_t pid)
{
	int status;

	return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 ? negative_errno() : task_exit_status(status);
}

void task_reap(struct task *child)
{
	siginfo_t info;

	/* By pidfd: if a waitpid(-1) has reaped the child already, its number may be another child's. */
	if (child->pidfd >= 0)
		(void)TEMP_FAILURE_RETRY(waitid((idtype_t)ID_IS_PIDFD, (id_t)child->pidfd, &info, WEXITED));
	child->pid = 0;
	task_close(child);
}

void task_end(struct task *child)
{
	/* A child that we could not kill might never end, so it is not waited for. */
	if (child->pidfd >= 0 &&
	    (sys_pidfd_signal(child->pidfd, SIGKILL) == 0 || task_has_exited(child->pidfd)))
		task_reap(child);
	task_close(child);
}

bool task_has_exited(int pidfd)
{
	return fd_wait(pidfd, POLLIN, 0) > 0;
}

int task_start_time(pid_t pid, uint64_t *start_time)
{
	oci_strings fields;

	TRY(procfs_read_stat(text_format("%d", pid), &fields));
	if (fields.count <= STAT_START_TIME_INDEX ||
	    !parse_uint(fields.items[STAT_START_TIME_INDEX], UINT64_MAX, start_time))
		return -EBADMSG;
	return 0;
}

int task_open(pid_t pid, uint64_t start_time)
{
	_cleanup_close_ int fd = pid > 0 ? sys_pidfd_open(pid) : -1;
	int result = pid <= 0 ? -ESRCH : fd < 0 ? negative_errno() : 0;
	uint64_t found = 0;

	/* Open the pidfd first. If its process still lives after the check, the pid was not reused. */
	if (result == 0)
		result = task_start_time(pid, &found);
	/* The number is now a thread's, or nobody's. */
	if (result == -EINVAL || result == -ENOENT)
		return -ESRCH;
	TRY(result);
	return found != start_time || task_has_exited(fd) ? -ESRCH : fd_take(&fd);
}

int task_peek_status(int pidfd, int timeout_ms, int *wait_status)
{
	/* The kernel's struct pidfd_info, which the headers of older distributions lack. */
	struct pidfd_exit_info {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t wait_status;
	} info = { .mask = PIDFD_WANT_EXIT };

	if (ioctl(pidfd, _IOWR(0xFF, 11, struct pidfd_exit_info), &info) < 0)
		return negative_errno();
	if (!(info.mask & PIDFD_WANT_EXIT))
		return timeout_ms > 0 && fd_wait(pidfd, 0, timeout_ms) > 0
			       ? task_peek_status(pidfd, 0, wait_status)
			       : -EAGAIN;
	*wait_status = info.wait_status;
	return 0;
}

int capabilities_set(uint64_t effective, uint64_t permitted, uint64_t inheritable)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[] = {
		{ (uint32_t)effective, (uint32_t)permitted, (uint32_t)inheritable },
		{ (uint32_t)(effective >> 32), (uint32_t)(permitted >> 32), (uint32_t)(inheritable >> 32) },
	};

	return syscall(SYS_capset, &header, halves) < 0 ? negative_errno() : 0;
}

int capabilities_permitted(uint64_t *permitted)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct halves[2] = { 0 };

	if (syscall(SYS_capget, &header, halves) < 0)
		return negative_errno();
	*permitted = halves[0].permitted | (uint64_t)halves[1].permitted << 32;
	return 0;
}

void signals_reset(void)
{
	/* The raw call, because the C library hides the signals that it reserves. Zero is SIG_DFL. */
	static const uint64_t default_action[4], nothing;

	for (int signal = 1; signal < NSIG; signal++)
		syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(nothing));
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &nothing, NULL, sizeof(nothing));
}

int signal_from_name(const char *name)
{
	static const struct {
		const char *name;
		int number;
	} aliases[] = { { "IO", SIGIO }, { "IOT", SIGIOT }, { "CLD", SIGCHLD }, { "CHLD", SIGCHLD } };
	uint64_t number;

	if (parse_uint(name, NSIG - 1, &number))
		return (int)number;
	if (strncasecmp(name, "SIG", 3) == 0)
		name += 3;
	FOR_EACH_IN_ARRAY (alias, aliases)
		if (strcasecmp(name, alias->name) == 0)
			return alias->number;
	for (int signal = 1; signal < NSIG; signal++) {
		const char *known = signal < SIGRTMIN ? sigabbrev_np(signal)
						      : text_format("RTMIN%+.0d", signal - SIGRTMIN);

		if (known && strcasecmp(name, signal == SIGRTMIN ? "RTMIN" : known) == 0)
			return signal;
	}
	return strcasecmp(name, "RTMAX") == 0 ? SIGRTMAX : -1;
}

int fds_close_except(int first, const int *keep, size_t keep_count)
{
	for (;;) {
		int next_kept = INT_MAX;

		for (size_t i = 0; i < keep_count; i++)
			if (keep[i] >= first && keep[i] < next_kept)
				next_kept = keep[i];
		if (next_kept > first && sys_close_range((unsigned)first, (unsigned)next_kept - 1, 0) < 0)
			return negative_errno();
		if (next_kept == INT_MAX)
			return 0;
		first = next_kept + 1;
	}
}

bool fd_is_inherited(int fd)
{
	return fcntl(fd, F_GETFD) == 0;
}

int fds_close_except_passed(int count, const int *keep, size_t keep_count)
{
	/*
	 * One of ours may have filled a gap. Closing on exec is too late for it: execve looks up the program
	 * and its interpreter first, and their paths can lead through /proc/self/fd.
	 */
	for (int fd = 3; fd < 3 + count; fd++) {
		bool kept = fd_is_inherited(fd);

		for (size_t i = 0; i < keep_count; i++)
			kept |= keep[i] == fd;
		if (!kept)
			close(fd);
	}
	return fds_close_except(3 + count, keep, keep_count);
}

void fds_raise_limit(unsigned wanted)
{
	struct rlimit files = { .rlim_cur = wanted, .rlim_max = wanted };

	if (setrlimit(RLIMIT_NOFILE, &files) < 0 && getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}
