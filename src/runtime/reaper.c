#include "runtime/reaper.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sys/file.h"
#include "sys/task.h"

/* The supervisor ends it sooner, unless that is stopped. */
#define LINGER_MS 5000

/* A terminal sends these to the whole job. */
static bool is_for_group(int signal)
{
	return signal == SIGINT || signal == SIGQUIT || signal == SIGHUP || signal == SIGTSTP ||
	       signal == SIGCONT || signal == SIGWINCH;
}

static void reap(pid_t command, int statuses)
{
	int status;
	pid_t pid;

	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
		if (pid != command)
			continue;
		if (!WIFSTOPPED(status))
			kill(-1, SIGKILL);
		/* If the pipe is full or broken, our own exit status still says most of it. */
		if (write(statuses, &status, sizeof(status)) < 0 && errno == EPIPE)
			_exit(1);
		if (WIFSTOPPED(status))
			continue;
		/*
		 * systemd removes an empty cgroup at once, and with it what the
		 * supervisor has yet to read.
		 */
		poll(NULL, 0, LINGER_MS);
		_exit(task_exit_status(status));
	}
}

_Noreturn static void serve(pid_t command, int statuses, const sigset_t *signals)
{
	/* Whoever reads the command's output must see it end when the command closes it. */
	if (fds_close_except(0, &statuses, 1) < 0)
		_exit(1);
	for (;;) {
		siginfo_t info;
		int signal = sigwaitinfo(signals, &info);

		if (signal == SIGCHLD)
			reap(command, statuses);
		else if (signal > 0 && info.si_pid == 0 &&
			 (!is_for_group(signal) || kill(-command, signal) < 0))
			kill(command, signal);
	}
}

/*
 * So that the OOM killer spares init, which has to outlive the command. Nothing has run here yet, so /proc is
 * as it was mounted, and only a dumpable process may write to its files there.
 */
static void volunteer_for_oom_killer(void)
{
	const char *path = text_format("/proc/%d/oom_score_adj", getpid());
	_cleanup_close_ int fd =
		prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 ? -1 : open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);

	if (fd >= 0 && fd_write_all(fd, "1000", 4) < 0)
		return; /* at worst, the report misses an OOM kill */
}

int reaper_fork(int statuses, bool has_terminal, struct error *err)
{
	sigset_t all, none;

	sigfillset(&all);
	sigemptyset(&none);
	/* The pipe breaks if the runtime died before this took effect. */
	if (sigprocmask(SIG_BLOCK, &all, NULL) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    fd_wait(statuses, 0, 0) != 0)
		return fail(err, ECHILD, "cannot tie the sandbox to its caller");

	pid_t command = fork();

	if (command < 0)
		return fail_errno(err, "cannot start the command beside the sandbox's init");
	if (command > 0)
		serve(command, statuses, &all);
	volunteer_for_oom_killer();
	if (setpgid(0, 0) < 0 || (has_terminal && tcsetpgrp(STDIN_FILENO, getpid()) < 0) ||
	    sigprocmask(SIG_SETMASK, &none, NULL) < 0)
		return fail_errno(err, "cannot give the command its own process group");
	return 0;
}
