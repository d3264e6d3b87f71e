#include "runtime/notify.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/plan.h"
#include "sys/unix.h"

#define BARRIER_TIMEOUT_MS 30000

int notify_make_directory(const struct container *container, struct error *err)
{
	if (mkdirat(container->dir, NOTIFY_DIRECTORY, 0755) < 0 ||
	    fchmodat(container->dir, NOTIFY_DIRECTORY, 0755, 0) < 0)
		return fail_errno(err, "cannot make the directory for NOTIFY_SOCKET");
	return 0;
}

int notify_listen(const struct container *container, int *socket, struct error *err)
{
	if (unlinkat(container->dir, NOTIFY_SOCKET_NAME, 0) < 0 &&
	    faccessat(container->dir, NOTIFY_DIRECTORY, F_OK, 0) < 0)
		return 0;
	*socket = socket_bind(container->dir, NOTIFY_SOCKET_NAME, SOCK_DGRAM);
	if (*socket < 0 || fchmodat(container->dir, NOTIFY_SOCKET_NAME, 0777, 0) < 0)
		return fail_code(err, *socket < 0 ? *socket : errno,
				 "cannot make the container's NOTIFY_SOCKET");
	return 0;
}

/* The manager identifies the sender by its pid, so we must not exit before it has read the message. */
static int await_barrier(int manager)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return negative_errno();

	_cleanup_close_ int ours = ends[0], theirs = ends[1];

	TRY(socket_send(manager, "BARRIER=1", strlen("BARRIER=1"), theirs));
	fd_close(&theirs);
	return fd_wait(ours, POLLIN, BARRIER_TIMEOUT_MS);
}

int notify_forward(int socket, const char *manager, pid_t main_pid, struct error *err)
{
	char text[4 * KIB];
	ssize_t length = recv(socket, text, sizeof(text), MSG_DONTWAIT);

	if (length <= 0 ||
	    !strings_contain(strings_split(text_copy_part(text, (size_t)length), "\n"), "READY=1"))
		return 0;

	const char *message = text_format("READY=1\nMAINPID=%d\n", main_pid);
	_cleanup_close_ int fd = socket_connect(AT_FDCWD, manager, SOCK_DGRAM);
	int result = fd < 0 ? fd : socket_send(fd, message, strlen(message), -1) ?: await_barrier(fd);

	/* A listener that has read what it wanted may have gone. */
	if (result < 0 && result != -ECONNREFUSED)
		return fail_code(err, result, "cannot notify %s", manager);
	return 1;
}

int notify_await(const struct container *container, int socket, const char *manager, struct error *err)
{
	_cleanup_close_ int pidfd = -1;
	int result = container_open_init(&container->state, &pidfd, err);

	if (result < 0 && result != -ESRCH)
		return result;
	for (bool exited = result < 0;;) {
		struct pollfd watched[] = { { .fd = socket, .events = POLLIN },
					    { .fd = pidfd, .events = POLLIN } };
		struct arena_block *mark = arena_mark();

		if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_SIZE(watched), exited ? 0 : -1)) < 0)
			return fail_errno(err, "cannot wait for the container to be ready");
		if (!watched[0].revents)
			return 0;
		result = notify_forward(socket, manager, (pid_t)container->state.pid, err);
		if (result != 0)
			return result < 0 ? result : 0;
		arena_release(mark);
	}
}
