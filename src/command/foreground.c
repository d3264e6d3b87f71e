#include "command/foreground.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/arena.h"
#include "base/log.h"
#include "command/terminal.h"
#include "runtime/notify.h"
#include "sys/syscalls.h"

#define STILL_RUNNING (-EAGAIN)

int foreground_begin(bool reap_orphans, int *signals, struct error *err)
{
	sigset_t all;

	sigfillset(&all);
	/* These two stop us when we touch the terminal from the background, as they should. */
	sigdelset(&all, SIGTTIN);
	sigdelset(&all, SIGTTOU);
	if (sigprocmask(SIG_BLOCK, &all, NULL) < 0 ||
	    (*signals = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
		return fail_errno(err, "cannot take over signals");
	if (reap_orphans && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot become a subreaper");
	return 0;
}

static int reap(struct task *task)
{
	int result = STILL_RUNNING, status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == task->pid)
			result = status;
	if (result != STILL_RUNNING)
		task->pid = 0;
	return result;
}

static void pass_signals(int signals, const struct child *child)
{
	struct signalfd_siginfo info;

	while (read(signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGWINCH && child->terminal >= 0)
			terminal_copy_window_size(child->terminal);
		else if (info.ssi_signo != SIGCHLD && info.ssi_signo != SIGPIPE)
			sys_pidfd_signal(child->task.pidfd, (int)info.ssi_signo);
	}
}

static void pass_readiness(int socket, const char *manager)
{
	struct arena_block *mark = arena_mark();
	struct error err;

	if (notify_forward(socket, manager, getpid(), &err) < 0)
		log_warning("%s", err.message);
	arena_release(mark);
}

int foreground_wait(int signals, struct child *child, const char *notify_socket, struct error *err)
{
	_cleanup_(terminal_end) struct terminal terminal;

	terminal_begin(&terminal, child->terminal);
	for (;;) {
		struct pollfd watched[3 + TERMINAL_WATCHES] = {
			{ signals, POLLIN },
			{ child->notify, POLLIN },
			{ child->task.pidfd, POLLIN },
		};

		terminal_watch(&terminal, &watched[3]);
		if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), terminal_timeout_ms(&terminal))) <
		    0)
			return fail_errno(err, "cannot wait for the container");
		terminal_move(&terminal, &watched[3]);
		if (watched[1].revents)
			pass_readiness(child->notify, notify_socket);
		if (watched[0].revents)
			pass_signals(signals, child);

		int status = watched[0].revents || watched[2].revents ? reap(&child->task) : STILL_RUNNING;

		if (status != STILL_RUNNING)
			return status;
	}
}
