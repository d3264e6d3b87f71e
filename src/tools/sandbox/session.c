#include "tools/sandbox/session.h"

#include <limits.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "command/terminal.h"
#include "protocol/outcome.h"
#include "sys/syscalls.h"

enum {
	INIT,
	STATUSES,
	SIGNALS,
	CALLER,
	SUPERVISOR,
	FEED,
	FIRST_CAPTURE,
	FIRST_TERMINAL = FIRST_CAPTURE + CAPTURED_STREAMS,
	WATCH_COUNT = FIRST_TERMINAL + TERMINAL_WATCHES,
};

static void signal_init(const struct attendance *attendance, int signal)
{
	sys_pidfd_signal(attendance->init->task.pidfd, signal);
}

static void pass_signals(struct attendance *attendance)
{
	struct signalfd_siginfo info;

	while (read(attendance->signals, &info, sizeof(info)) == sizeof(info)) {
		attendance->asked_to_stop |= info.ssi_signo == SIGTSTP;
		attendance->interrupted |= info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL;
		if (info.ssi_signo == SIGWINCH && attendance->init->terminal >= 0)
			terminal_copy_window_size(attendance->init->terminal);
		else if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGPIPE)
			signal_init(attendance, (int)info.ssi_signo);
	}
}

/*
 * Our terminal is raw, so we stand in for it: a key signals the whole
 * job, such as the script that runs us.
 */
static void signal_own_job(bool for_a_key, int signal)
{
	kill(for_a_key ? 0 : getpid(), signal);
}

/* The shell sees only us, so we stop when the command does. With no shell, the kernel ignores this. */
static void stop_with_command(const struct attendance *attendance, struct terminal *terminal)
{
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	terminal_release(terminal);
	signal_own_job(terminal->typed_suspend, SIGTSTP);
	terminal->typed_suspend = false;
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	if (attendance->init->terminal >= 0)
		terminal_copy_window_size(attendance->init->terminal);
	signal_init(attendance, SIGCONT);
}

/* Init waits for the supervisor to take its last readings and kill it. */
static void command_ended(struct attendance *attendance, int status, struct oci_int *ended)
{
	*ended = OCI_INT(status);
	attendance->backstop_us = 0;
	if (!container_report_exit(attendance->container, status))
		signal_init(attendance, SIGKILL);
}

static void take_statuses(struct attendance *attendance, struct terminal *terminal, struct oci_int *ended)
{
	ssize_t count;
	int status;

	while ((count = read(attendance->statuses, &status, sizeof(status))) == sizeof(status)) {
		if (!WIFSTOPPED(status))
			command_ended(attendance, status, ended);
		/* A command that stops itself must not be able to stop a harness's child. */
		else if (attendance->init->terminal >= 0 || attendance->asked_to_stop)
			stop_with_command(attendance, terminal);
		attendance->asked_to_stop = false;
	}
	if (count == 0)
		fd_close(&attendance->statuses);
}

static void cut_short(const struct attendance *attendance, enum cut_short why)
{
	struct outcome *outcome = attendance->init->outcome;

	outcome->cut_short = outcome->cut_short ?: why;
	signal_init(attendance, SIGKILL);
}

static int timeout(struct attendance *attendance, const struct terminal *terminal)
{
	int64_t left_ms =
		attendance->backstop_us ? (attendance->backstop_us - monotonic_us()) / 1000 : INT_MAX;

	if (left_ms <= 0 && !task_has_exited(attendance->init->task.pidfd)) {
		attendance->backstop_us = 0;
		cut_short(attendance, CUT_BY_TIMEOUT);
		return 0;
	}
	return terminal->in_background ? terminal_timeout_ms(terminal) : (int)MIN(MAX(left_ms, 0), INT_MAX);
}

static int reap(struct attendance *attendance, struct oci_int ended, struct error *err)
{
	struct rusage usage;
	int status;

	if (TEMP_FAILURE_RETRY(wait4(attendance->init->task.pid, &status, 0, &usage)) < 0)
		return fail_errno(err, "cannot wait for the sandbox");
	attendance->init->task.pid = 0;
	/* If init was killed, it never waited for the command, whose time is then missing. */
	if (!ended.set)
		return status;
	attendance->reaped_cpu_us =
		OCI_UINT((uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 +
				    usage.ru_utime.tv_usec + usage.ru_stime.tv_usec));
	return (int)ended.value;
}

int attend(struct attendance *attendance, struct error *err)
{
	struct pollfd watched[WATCH_COUNT] = {
		[INIT] = { attendance->init->task.pidfd, POLLIN },
		[SIGNALS] = { attendance->signals, POLLIN },
		[CALLER] = { attendance->caller, POLLIN },
		[SUPERVISOR] = { attendance->needs_supervisor ? attendance->init->supervisor.pidfd : -1,
				 POLLIN },
	};
	_cleanup_(terminal_end) struct terminal terminal;
	struct oci_int ended = { 0 };

	terminal_begin(&terminal, attendance->init->terminal);
	while (!watched[INIT].revents) {
		watched[STATUSES] = (struct pollfd){ attendance->statuses, POLLIN };
		watched[FEED] = (struct pollfd){ attendance->forwarder->writer, POLLOUT };
		for (size_t i = 0; i < CAPTURED_STREAMS; i++)
			watched[FIRST_CAPTURE + i] = (struct pollfd){ attendance->capture->pipes[i], POLLIN };
		terminal_watch(&terminal, &watched[FIRST_TERMINAL]);
		if (TEMP_FAILURE_RETRY(poll(watched, WATCH_COUNT, timeout(attendance, &terminal))) < 0)
			return fail_errno(err, "cannot wait for the sandbox");

		terminal_move(&terminal, &watched[FIRST_TERMINAL]);
		for (size_t i = 0; i < CAPTURED_STREAMS; i++)
			if (watched[FIRST_CAPTURE + i].revents)
				capture_read(attendance->capture, i);
		if (watched[FEED].revents)
			stdin_forwarder_write(attendance->forwarder);
		if (watched[SIGNALS].revents)
			pass_signals(attendance);
		if (watched[STATUSES].revents || watched[INIT].revents)
			take_statuses(attendance, &terminal, &ended);
		if (watched[SUPERVISOR].revents && !ended.set)
			cut_short(attendance, CUT_FOR_LOST_SUPERVISOR);
		if (watched[CALLER].revents || watched[SUPERVISOR].revents) {
			watched[CALLER].fd = watched[SUPERVISOR].fd = -1;
			signal_init(attendance, SIGKILL);
		}
	}
	/* Every writer died with init, so this ends. */
	for (size_t i = 0; i < CAPTURED_STREAMS; i++)
		while (capture_read(attendance->capture, i))
			;
	/* A shell leaves a loop or a script only if the command that it waits for dies of the SIGINT. */
	if (ended.set && WIFSIGNALED(ended.value) && WTERMSIG(ended.value) == SIGINT &&
	    (attendance->interrupted || terminal.typed_interrupt))
		signal_own_job(terminal.typed_interrupt, SIGINT);
	return reap(attendance, ended, err);
}
