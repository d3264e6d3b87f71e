#include "runtime/monitor_client.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "sys/syscalls.h"
#include "sys/task.h"
#include "sys/unix.h"

#define EXIT_TIMEOUT_MS 10000
#define EXEC_LOGGED_TIMEOUT_MS 1000

static int unreachable(int code, struct error *err)
{
	if (code == -ECONNREFUSED || channel_was_closed(code))
		return fail(err, ECONNREFUSED, "cannot reach the container's monitor (it has died)");
	return fail(err, EIO, "cannot reach the container's monitor (%s)", errno_text(code));
}

int monitor_connect(const struct container *container, struct monitor_client *client, struct error *err)
{
	uint32_t version = container->state.monitor_version;

	if (version > MONITOR_VERSION)
		return fail(err, EPROTONOSUPPORT,
			    "the container's monitor is newer than this agentbox; use the release that "
			    "started it");

	int socket = version == 1 ? socket_connect(container->dir, MONITOR_V1_SOCKET, SOCK_DGRAM)
				  : socket_connect(container->dir, MONITOR_SOCKET, SOCK_SEQPACKET);

	if (socket < 0)
		return unreachable(socket, err);
	*client = (struct monitor_client){ .socket = socket, .version = version };
	return monitor_tell(client, MONITOR_HELLO, (int)version, -1, err);
}

/* 0 if version 1 has no such request. */
static int in_version_1(enum monitor_message type)
{
	return type == MONITOR_STARTED       ? MONITOR_V1_STARTED
	       : type == MONITOR_LISTENER    ? MONITOR_V1_LISTENER
	       : type == MONITOR_INIT_EXITED ? MONITOR_V1_INIT_EXITED
					     : 0;
}

int monitor_tell(const struct monitor_client *client, enum monitor_message type, int value, int fd,
		 struct error *err)
{
	int number = client->version == 1 ? in_version_1(type) : (int)type;
	int result = client->socket < 0 || number == 0 ? 0 : channel_post(client->socket, number, value, fd);

	return result < 0 ? unreachable(result, err) : 0;
}

void monitor_tell_exit(struct monitor_client *client, enum monitor_message type, int wait_status)
{
	struct error ignored;

	/* The monitor hangs up once it has logged an exec's end. Waiting for that keeps the log in order. */
	if (client->socket >= 0 && wait_status >= 0 &&
	    monitor_tell(client, type, wait_status, -1, &ignored) == 0 && type == MONITOR_EXEC_EXITED &&
	    client->version > 1)
		(void)!fd_wait(client->socket, POLLIN, EXEC_LOGGED_TIMEOUT_MS);
	fd_close(&client->socket);
}

int monitor_await_exit(const struct state *state, struct error *err)
{
	_cleanup_close_ int pidfd = task_open((pid_t)state->monitor_pid, state->monitor_start_time);

	if (pidfd == -ESRCH || (pidfd >= 0 && fd_wait(pidfd, POLLIN, EXIT_TIMEOUT_MS) > 0))
		return 0;
	if (pidfd < 0 || sys_pidfd_signal(pidfd, SIGKILL) < 0 || fd_wait(pidfd, POLLIN, EXIT_TIMEOUT_MS) <= 0)
		return fail(err, EIO, "cannot end the container's monitor, process %u", state->monitor_pid);
	return 0;
}
