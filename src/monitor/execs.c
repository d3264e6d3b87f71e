/* The processes that `exec` has started, so that the audit log can say when each ends. */
#include "monitor/monitor.h"

/* Past this many at once, the end of a further one is not logged. */
#define MAX_EXECS 1024

static struct exec_process {
	pid_t pid; /* 0 for a free slot */
	int pidfd;
} execs[MAX_EXECS];

int exec_add(pid_t pid, int *pidfd)
{
	for (int index = 0; index < MAX_EXECS && pid > 0 && *pidfd >= 0; index++)
		if (execs[index].pid == 0) {
			execs[index] = (struct exec_process){ .pid = pid, .pidfd = fd_take(pidfd) };
			return index;
		}
	return -1;
}

void exec_ended(int index, struct oci_int wait_status)
{
	account_exec_exit(execs[index].pid, wait_status);
	monitor_forget(&execs[index].pidfd);
	execs[index].pid = 0;
}

/* A pidfd reports the exit, and on kernels that keep the status, also the moment when it is reaped. */
void exec_follow(int index)
{
	if (loop_add(execs[index].pidfd, EPOLLIN | EPOLLET,
		     (struct watch){ .kind = SOURCE_EXEC, .index = (uint16_t)index }) < 0)
		exec_check(index);
}

/* The kernel tells the status only once the process's parent has reaped it. */
static void log_end(int index, bool waits)
{
	int status = 0, result = task_peek_status(execs[index].pidfd, 0, &status);

	if (result != -EAGAIN || !waits)
		exec_ended(index, (struct oci_int){ .set = result == 0, .value = status });
}

void exec_check(int index)
{
	if (execs[index].pid && task_has_exited(execs[index].pidfd))
		log_end(index, true);
}

void execs_end_all(void)
{
	for (int index = 0; index < MAX_EXECS; index++)
		if (execs[index].pid && task_has_exited(execs[index].pidfd))
			log_end(index, false);
}
