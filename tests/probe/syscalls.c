/* Raw system calls, so that no C library stands between a test and a seccomp filter. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

// clang-format off
#define CALL(name) { #name, SYS_##name }
// clang-format on

static const struct call {
	const char *name;
	long number;
} calls[] = {
	CALL(acct),
	CALL(add_key),
	CALL(bpf),
	CALL(capset),
	CALL(chroot),
	CALL(clock_settime),
	CALL(clone),
	CALL(clone3),
	CALL(delete_module),
	CALL(fanotify_init),
	CALL(fchmod),
	CALL(fchmodat),
	CALL(finit_module),
	CALL(fsconfig),
	CALL(fsmount),
	CALL(fsopen),
	CALL(fspick),
	CALL(getcwd),
	CALL(getpid),
	CALL(getppid),
	CALL(getpriority),
	CALL(init_module),
	CALL(io_uring_enter),
	CALL(io_uring_register),
	CALL(io_uring_setup),
	CALL(ioctl),
	CALL(kexec_load),
	CALL(keyctl),
	CALL(memfd_create),
	CALL(mkdirat),
	CALL(mknodat),
	CALL(mount),
	CALL(mount_setattr),
	CALL(move_mount),
	CALL(name_to_handle_at),
	CALL(open_by_handle_at),
	CALL(open_tree),
	CALL(openat),
	CALL(openat2),
	CALL(perf_event_open),
	CALL(personality),
	CALL(pidfd_getfd),
	CALL(pidfd_open),
	CALL(pivot_root),
	CALL(prctl),
	CALL(process_vm_readv),
	CALL(process_vm_writev),
	CALL(ptrace),
	CALL(quotactl),
	CALL(reboot),
	CALL(request_key),
	CALL(sched_setscheduler),
	CALL(sched_yield),
	CALL(seccomp),
	CALL(sethostname),
	CALL(setns),
	CALL(setresuid),
	CALL(shmget),
	CALL(socket),
	CALL(socketpair),
	CALL(swapon),
	CALL(syslog),
	CALL(umask),
	CALL(umount2),
	CALL(unshare),
	CALL(userfaultfd),
#ifdef __x86_64__
	CALL(chmod),
	CALL(creat),
	CALL(mknod),
	CALL(open),
#endif
	{ NULL },
};

/* A name from the table, or a number. */
static long call_number(const char *name)
{
	char *end;
	long number = strtol(name, &end, 0);

	for (const struct call *call = calls; call->name; call++)
		if (strcmp(call->name, name) == 0)
			return call->number;
	if (*end) {
		fprintf(stderr, "probe: unknown system call %s\n", name);
		_exit(2);
	}
	return number;
}

/* A number, "buffer" for a page of zeros, or else the text itself. */
static unsigned long argument(const char *text)
{
	static char buffer[4096];
	char *end;
	unsigned long number = strtoul(text, &end, 0);

	if (strcmp(text, "buffer") == 0)
		return (unsigned long)buffer;
	return *end || end == text ? (unsigned long)text : number;
}

/* getpid through the 32-bit entry point. */
static long foreign_getpid(void)
{
	long result = -ENOSYS;

#ifdef __x86_64__
	__asm__ volatile("int $0x80" : "=a"(result) : "a"(20) : "memory", "r8", "r9", "r10", "r11");
#endif
	errno = -(int)result;
	return (int)result;
}

static void make_call(char *description)
{
	const char *name = strsep(&description, ",");
	unsigned long args[6] = { 0 };
	long number, result;

	for (int i = 0; i < 6 && description; i++)
		args[i] = argument(strsep(&description, ","));
	if (strcmp(name, "i386_getpid") == 0) {
		puts(outcome(foreign_getpid()));
		return;
	}
	number = call_number(name);
	result = syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	if (number != SYS_clone || result != 0)
		puts(outcome(result));
}

int probe_syscalls(char **args)
{
	for (; *args; args++) {
		pid_t child = fork();
		int status;

		if (child == 0) {
			make_call(*args);
			_exit(0);
		}
		if (child < 0 || waitpid(child, &status, 0) < 0)
			return 1;
		if (WIFSIGNALED(status))
			printf("SIG%s\n", sigabbrev_np(WTERMSIG(status)));
		else if (status != 0)
			return 1;
	}
	return 0;
}
