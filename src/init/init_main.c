/*
 * Process 1 of a sandbox. It starts the command when the monitor says so, reaps orphans, passes signals on
 * and tells what becomes of the command. It has the workload's own rights, and is linked statically, since
 * every library in sight is the workload's.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/agent/vm.h"
#include "sys/stamp.h"

PROGRAM_STAMP("init");

bool in_gvisor;

/* A terminal sends these to the whole job. */
static bool is_for_group(int signal)
{
	return signal == SIGINT || signal == SIGQUIT || signal == SIGHUP || signal == SIGTSTP ||
	       signal == SIGCONT || signal == SIGWINCH;
}

/* Only we reap the command, and its pid is cleared when we do, so the number cannot have been reused. */
void signal_command(pid_t command, int signal)
{
	if (command > 0 && (!is_for_group(signal) || kill(-command, signal) < 0))
		kill(command, signal);
}

uint64_t usage_cpu_us(const struct rusage *usage)
{
	return (uint64_t)((usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 +
			  usage->ru_utime.tv_usec + usage->ru_stime.tv_usec);
}

static uint64_t cpu_us(int who)
{
	struct rusage usage = { 0 };

	getrusage(who, &usage);
	return usage_cpu_us(&usage);
}

/* We stay after the command. systemd removes an empty cgroup at once, and the monitor has yet to read it. */
static void reap(pid_t *command)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (pid != *command)
			continue;
		if (WIFSTOPPED(status)) {
			tell_monitor((struct init_message){ .type = INIT_STOPPED });
			continue;
		}
		*command = -1;
		tell_monitor(
			(struct init_message){ .type = INIT_EXITED,
					       .value = status,
					       .cpu_us = cpu_us(RUSAGE_SELF) + cpu_us(RUSAGE_CHILDREN) });
	}
	/* There may be no other SIGCHLD, and the command's end would then go unseen. */
	if (pid < 0 && errno != ECHILD)
		_exit(1);
}

static void take_signal(int signals, pid_t *command)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		_exit(1);
	if (info.ssi_signo == SIGCHLD)
		reap(command);
	else if (info.ssi_pid == 0) /* sent from outside the sandbox, as by `agentbox kill` */
		signal_command(*command, (int)info.ssi_signo);
}

static void take_message(pid_t *command)
{
	struct init_message message;

	/* The end of the stream is how the monitor ends a sandbox, and so is the monitor's death. */
	if (read(INIT_FROM_MONITOR, &message, sizeof(message)) != sizeof(message))
		_exit(0);
	if (message.type == INIT_RUN && *command == 0)
		*command = command_start();
	else if (message.type == INIT_SIGNAL)
		signal_command(*command, message.value);
}

void tell_monitor(struct init_message message)
{
	if (write(INIT_TO_MONITOR, &message, sizeof(message)) != sizeof(message))
		_exit(1);
}

int init_run(void)
{
	struct init_request request = { 0 };
	pid_t command = 0; /* 0 before it starts, and -1 after it has ended */
	sigset_t all;

	sigfillset(&all);
	/* Not dumpable, so that the command cannot take the stream through /proc/1/fd or ptrace. */
	bool prepared = prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0;
	int signals = prepared ? signalfd(-1, &all, SFD_CLOEXEC) : -1;

	if (signals < 0 || pread(HELPER_REQUEST, &request, sizeof(request), 0) < 0) {
		tell_monitor((struct init_message){ .type = INIT_START_FAILED, .value = errno });
		return 1;
	}
	prctl(PR_SET_NAME, INIT_NAME, 0, 0, 0);
	if (request.argument_count == 0)
		box_serve(signals);
	for (;;) {
		/* A signal that comes before the command stays pending until there is one. */
		struct pollfd watched[] = { { .fd = INIT_FROM_MONITOR, .events = POLLIN },
					    { .fd = command ? signals : -1, .events = POLLIN } };

		if (poll(watched, ARRAY_SIZE(watched), -1) < 0 && errno != EINTR)
			return 1;
		if (watched[0].revents)
			take_message(&command);
		if (watched[1].revents)
			take_signal(signals, &command);
	}
}

int main(int argc, char **argv)
{
	in_gvisor = argc > 1 && strcmp(argv[1], AGENT_IN_GVISOR) == 0;
	if (argc > 1 && strcmp(argv[1], AGENT_IN_VM) == 0)
		return agent_run(vm_boot());
	return in_gvisor ? agent_run(HELPER_CHANNEL) : init_run();
}
