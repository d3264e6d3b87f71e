/* Starting the supervisor, and talking to it. */
#include "monitor/monitor.h"

#include <poll.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/log.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"
#include "sys/unix.h"

#define CONTROL_SOCKET "supervisor.sock"
#define LAST_WORDS_TIMEOUT_MS 10000

/* It signals another user's process, and only if it may have to remove the cgroup does it need more. */
static int drop_privilege(bool removes_container, struct error *err)
{
	uint64_t permitted,
		needed = CAP_TO_MASK(CAP_KILL) | (removes_container ? CAP_TO_MASK(CAP_DAC_OVERRIDE) : 0);

	if (capabilities_permitted(&permitted) < 0)
		return fail_errno(err, "cannot read the supervisor's capabilities");
	needed &= permitted;
	if (capabilities_set(needed, needed, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot drop the supervisor's privilege");
	return 0;
}

/* Engines wait for the streams that `create` was given to close. */
static int let_go_of_caller(const struct watch *watch, int ready, struct error *err)
{
	const struct supervisor_request *request = watch->request;
	const int keep[] = { ready, watch->control, watch->caller, watch->audit.fd, request->init_pidfd };
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	log_close();
	procfs_forget();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (null < 0 || dup2(null, fd) < 0)
			return fail_errno(err, "cannot detach the supervisor");

	int result = setsid() < 0 || chdir("/") < 0 ? negative_errno()
						    : fds_close_except(3, keep, ARRAY_SIZE(keep));

	return result < 0 ? fail_code(err, result, "cannot detach the supervisor") : 0;
}

static int prepare(struct watch *watch, int ready, struct error *err)
{
	const struct supervisor_request *request = watch->request;
	sigset_t all;

	/* A service manager's SIGTERM to the engine must not lift a time limit. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	prctl(PR_SET_NAME, "agentbox-watch");
	TRY(let_go_of_caller(watch, ready, err));
	cgroup_meter_open(&request->container->state.cgroup, &watch->meter);
	if (request->supervision->cpu_time_ms) {
		watch->processors = sysconf(_SC_NPROCESSORS_CONF);
		cgroup_meter_read(&watch->meter);
		if (!watch->meter.figures[CGROUP_CPU_USEC].set)
			return fail(err, ENOTSUP,
				    "the cgroup does not count CPU time; set \"cpu-time\" to \"none\"");
	}
	return drop_privilege(request->abandon != NULL, err);
}

_Noreturn static void supervise(struct watch *watch, int ready)
{
	const struct supervisor_request *request = watch->request;
	struct error err;

	if (prepare(watch, ready, &err) < 0 || channel_proceed(ready, &err) < 0) {
		channel_send_error(ready, &err);
		_exit(1);
	}
	close(ready);
	if (watch_container(watch) && request->abandon)
		request->abandon(request->container);
	_exit(0);
}

static void watch_close(struct watch *watch)
{
	fd_close(&watch->control);
	fd_close(&watch->caller);
	audit_close(&watch->audit);
}

int supervisor_start(const struct supervisor_request *request, struct task *supervisor,
		     struct outcome **outcome, struct error *err)
{
	_cleanup_(watch_close) struct watch watch = {
		.request = request,
		.outcome = mmap(NULL, sizeof(struct outcome), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0),
		.audit = AUDIT_INIT,
		.control = -1,
		.caller = -1,
		.gateway_events = -1,
		.scratch = -1,
	};
	_cleanup_close_ int ours = -1, theirs = -1;

	if (watch.outcome == MAP_FAILED ||
	    (request->attended && (watch.caller = sys_pidfd_open(getpid())) < 0))
		return fail_errno(err, "cannot start the supervisor");
	watch.control = socket_bind(request->container->dir, CONTROL_SOCKET, SOCK_DGRAM | SOCK_NONBLOCK);
	if (watch.control < 0)
		return fail_code(err, watch.control, "cannot make the supervisor's socket");
	TRY(audit_open(request->supervision->audit, request->container->state.id, &watch.audit, err));
	TRY(channel_make(&ours, &theirs, err));
	TRY(task_clone(0, -1, supervisor, err));
	if (supervisor->pid == 0)
		supervise(&watch, theirs);
	fd_close(&theirs);
	*outcome = watch.outcome;
	return channel_expect(ours, MESSAGE_PROCEED, NULL, err);
}

int supervisor_tell(const struct container *container, enum message_type type, int value, int fd,
		    struct error *err)
{
	_cleanup_close_ int socket = socket_connect(container->dir, CONTROL_SOCKET, SOCK_DGRAM);

	if (socket < 0)
		return fail(err, EIO, "cannot reach the container's supervisor (%s)",
			    socket == -ECONNREFUSED ? "it has died" : errno_text(socket));
	return channel_send(socket, type, value, fd, err);
}

bool supervisor_answers(const struct container *container)
{
	_cleanup_close_ int socket = socket_connect(container->dir, CONTROL_SOCKET, SOCK_DGRAM);

	return socket >= 0;
}

int supervisor_await(const struct state *state, struct error *err)
{
	_cleanup_close_ int pidfd = -1;

	/* It may be the supervisor itself that removes the container. */
	if ((pid_t)state->supervisor_pid == getpid())
		return 0;
	pidfd = task_open((pid_t)state->supervisor_pid, state->supervisor_start_time);
	if (pidfd == -ESRCH || (pidfd >= 0 && fd_wait(pidfd, POLLIN, LAST_WORDS_TIMEOUT_MS) > 0))
		return 0;
	if (pidfd < 0 || sys_pidfd_signal(pidfd, SIGKILL) < 0 ||
	    fd_wait(pidfd, POLLIN, LAST_WORDS_TIMEOUT_MS) <= 0)
		return fail(err, EIO, "cannot end the container's supervisor, process %u",
			    state->supervisor_pid);
	return 0;
}
