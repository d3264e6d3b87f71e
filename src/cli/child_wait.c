#include "cli/child_wait.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/arena.h"
#include "base/log.h"
#include "command/foreground.h"
#include "runtime/notify.h"
#include "sys/syscalls.h"

struct child_wait {
	const struct child *child;
	const char *notify_socket;
	int status;
};

/*
 * On SIGCHLD, and not on the pidfd: that stays readable while a tracer in the container keeps the child from
 * us. As a subreaper we get orphans too. Our helpers are held by pidfd, so reaping one here does no harm.
 */
static void reap(struct foreground *foreground)
{
	struct child_wait *wait = foreground->context;
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == wait->child->task.pid && !foreground->done) {
			wait->status = status;
			foreground->done = true;
		}
}

static void pass_signal(struct foreground *foreground, const struct signalfd_siginfo *signal)
{
	const struct child_wait *wait = foreground->context;

	if (signal->ssi_signo == SIGCHLD)
		reap(foreground);
	else if (sys_pidfd_signal(wait->child->task.pidfd, (int)signal->ssi_signo) < 0 && errno != ESRCH)
		log_warning("cannot pass signal %u on to the container: %s", signal->ssi_signo,
			    errno_text(errno));
}

static void pass_readiness(struct foreground *foreground)
{
	const struct child_wait *wait = foreground->context;
	struct arena_block *mark = arena_mark();
	struct error err;

	if (notify_forward(wait->child->notify, wait->notify_socket, getpid(), &err) < 0)
		log_warning("%s", err.message);
	arena_release(mark);
}

int child_wait(int signals, const struct child *child, const char *notify_socket, struct error *err)
{
	struct child_wait wait = { .child = child, .notify_socket = notify_socket };
	struct foreground foreground = {
		.signals = signals,
		.sources = {
			{ .fd = &child->notify, .events = POLLIN, .ready = pass_readiness },
		},
		.signalled = pass_signal,
		.context = &wait,
	};

	TRY(foreground_run(&foreground, child->terminal, err));
	return wait.status;
}
