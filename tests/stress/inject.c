/*
 * inject LOG [fail|kill|starve PROCESS CALL NTH] -- COMMAND...: runs a command with one fault, or with none.
 *
 * Processes are numbered as they are born, the command being 0, and CALL is a system call's number. Without a
 * fault, LOG gets "PROCESS CALL" for each call. With one, it gets that line when the fault strikes.
 *
 * strace counts calls in each process alike, so a fault in a parent hides the same one in its child, and it
 * strikes the workload too. Here a child is let go once it runs a program that is not agentbox's. The tracer
 * stands aside, so that the command stays the caller's child, and it lasts as long as any process that it
 * follows.
 */
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_PROCESSES 64
#define OPTIONS                                                                                   \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | \
	 PTRACE_O_TRACEEXEC)

static struct {
	const char *kind; /* NULL for none */
	long process, call, countdown;
	bool struck, pending;
	long result; /* of the call that is pending */
} fault;

static pid_t processes[MAX_PROCESSES];
static long process_count;
static FILE *log_file;

static long number_of(pid_t pid)
{
	for (long i = 0; i < process_count; i++)
		if (processes[i] == pid)
			return i;
	if (process_count == MAX_PROCESSES)
		abort();
	processes[process_count] = pid;
	return process_count++;
}

static bool fault_is(const char *kind)
{
	return fault.kind && strcmp(fault.kind, kind) == 0;
}

#if defined(__x86_64__)
static void skip_call(pid_t pid)
{
	ptrace(PTRACE_POKEUSER, pid, __builtin_offsetof(struct user_regs_struct, orig_rax), -1L);
}

static void set_result(pid_t pid, long result)
{
	ptrace(PTRACE_POKEUSER, pid, __builtin_offsetof(struct user_regs_struct, rax), result);
}
#else
static void skip_call(pid_t pid)
{
	ptrace(PTRACE_SETREGSET, pid, NT_ARM_SYSTEM_CALL, &(struct iovec){ &(int){ -1 }, sizeof(int) });
}

static void set_result(pid_t pid, long result)
{
	/* x0 comes first, and the other registers keep their values. */
	ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &(struct iovec){ &result, sizeof(result) });
}
#endif

static void enter_call(pid_t pid, long call)
{
	bool strikes = fault.kind && !fault.struck && call == fault.call && --fault.countdown == 0;
	/* malloc has more than one way to get memory, so all of them fail from then on. */
	bool starves = fault.struck && fault_is("starve") && (call == SYS_brk || call == SYS_mmap);

	if (strikes || !fault.kind)
		fprintf(log_file, "%ld %ld\n", number_of(pid), call);
	fault.struck |= strikes;
	if (strikes && fault_is("kill")) {
		kill(pid, SIGKILL);
	} else if (strikes || starves) {
		skip_call(pid);
		fault.pending = true;
		fault.result = call == SYS_brk ? 0 : -ENOMEM;
	}
}

static void stop_at_call(pid_t pid)
{
	struct __ptrace_syscall_info info;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(info), &info) < 0)
		return;
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
		enter_call(pid, (long)info.entry.nr);
	} else if (fault.pending) {
		set_result(pid, fault.result);
		fault.pending = false;
	}
}

static bool is_watched(long process)
{
	return !fault.kind ||
	       (process == fault.process && (!fault.struck || fault.pending || fault_is("starve")));
}

static bool runs_agentbox(pid_t pid)
{
	char path[64], name[sizeof("agentbox")] = "";

	snprintf(path, sizeof(path), "/proc/%d/cmdline", pid);

	FILE *file = fopen(path, "re");
	bool ours = file && fgets(name, sizeof(name), file) && strcmp(name, "agentbox") == 0;

	if (file)
		fclose(file);
	return ours;
}

static void trace(void)
{
	bool begun = false; /* until its execve, process 0 is still this program */
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, __WALL)) > 0) {
		long process = number_of(pid), signal = 0;
		int event = status >> 16;
		unsigned long child;

		if (!WIFSTOPPED(status))
			continue;
		if (WSTOPSIG(status) == (SIGTRAP | 0x80))
			stop_at_call(pid);
		else if (!event)
			signal = WSTOPSIG(status);
		else if (event <= PTRACE_EVENT_CLONE && ptrace(PTRACE_GETEVENTMSG, pid, NULL, &child) == 0)
			number_of((pid_t)child);
		begun |= event == PTRACE_EVENT_EXEC;
		/* While it is traced, a process 1 survives even its own SIGSEGV. */
		if ((event == PTRACE_EVENT_EXEC && process > 0 && !runs_agentbox(pid)) || signal == SIGSEGV)
			ptrace(PTRACE_DETACH, pid, NULL, signal);
		else
			ptrace(begun && is_watched(process) ? PTRACE_SYSCALL : PTRACE_CONT, pid, NULL,
			       signal);
	}
}

/* Says so on `ready` once it has hold of the command. */
static int run_tracer(pid_t command, const char *log_path, int ready)
{
	log_file = fopen(log_path, "we");
	if (!log_file || ptrace(PTRACE_SEIZE, command, NULL, OPTIONS) < 0) {
		perror("inject");
		return 1;
	}
	setlinebuf(log_file);
	number_of(command);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	if (write(ready, "", 1) != 1)
		return 1;
	trace();
	return 0;
}

int main(int argc, char **argv)
{
	int separator = argc > 2 && strcmp(argv[2], "--") == 0 ? 2 : 6, ready[2];
	pid_t command = getpid();
	char byte;

	if (argc < separator + 2 || strcmp(argv[separator], "--") != 0 || pipe(ready) < 0) {
		fputs("usage: inject LOG [fail|kill|starve PROCESS CALL NTH] -- COMMAND...\n", stderr);
		return 2;
	}
	if (separator == 6) {
		fault.kind = argv[2];
		fault.process = strtol(argv[3], NULL, 10);
		fault.call = strtol(argv[4], NULL, 10);
		fault.countdown = strtol(argv[5], NULL, 10);
	}
	if (fork() == 0)
		_exit(fork() == 0 ? run_tracer(command, argv[1], ready[1]) : 0);
	close(ready[1]);
	if (wait(NULL) < 0 || read(ready[0], &byte, 1) != 1)
		return 2;
	close(ready[0]);
	execv(argv[separator + 1], argv + separator + 1);
	perror(argv[separator + 1]);
	return 2;
}
