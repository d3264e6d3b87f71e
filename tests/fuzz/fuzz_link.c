/*
 * What comes over the link from a kernel that the workload has taken over. The host's side holds a box's
 * first session and one launch. It must write nothing to an input, and must keep no descriptor once the link
 * has ended.
 */
#include "fuzz.h"

#include <sys/socket.h>

#include "sys/file.h"
#include "wall_proxy/wall_proxy.h"

#define MAX_FD 256

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < MAX_FD; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

/* Sends one end of a new pair under that number, and returns the other. */
static int give(int socket, int32_t number, int type)
{
	int ends[2];

	REQUIRE(socketpair(AF_UNIX, type, 0, ends) == 0 &&
		packet_send(socket, &number, sizeof(number), ends[0]));
	close(ends[0]);
	return ends[1];
}

static void fuzz(const char *text, size_t length)
{
	const struct init_message run = { .type = INIT_RUN, .command = 1 };
	int before = count_descriptors(), link[2], session[2], launch[2];
	char received[64];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, link) == 0 &&
		socketpair(AF_UNIX, SOCK_SEQPACKET, 0, session) == 0 &&
		socketpair(AF_UNIX, SOCK_SEQPACKET, 0, launch) == 0);

	const int inputs[] = { give(session[0], WALL_FROM_MONITOR, SOCK_SEQPACKET),
			       give(session[0], STDIN_FILENO, SOCK_STREAM),
			       give(launch[0], STDIN_FILENO, SOCK_STREAM) };
	const int others[] = { give(session[0], WALL_TO_MONITOR, SOCK_SEQPACKET),
			       give(session[0], STDOUT_FILENO, SOCK_STREAM),
			       give(launch[0], STDOUT_FILENO, SOCK_STREAM),
			       link[0],
			       link[1],
			       session[0],
			       launch[0] };

	REQUIRE(packet_send(inputs[0], &run, sizeof(run), launch[1]) && write(inputs[1], "typed", 5) == 5);
	close(launch[1]);
	host_link_begin(link[0]);
	host_link_add_session(session[1]);
	REQUIRE(link_turn(&(struct pollfd){ .fd = -1 }, 1, 0));
	if (link_take(text, length / 2) && link_turn(&(struct pollfd){ .fd = -1 }, 1, 0) &&
	    link_take(text + length / 2, length - length / 2))
		REQUIRE(link_turn(&(struct pollfd){ .fd = -1 }, 1, 0));
	host_link_begin(-1);

	FOR_EACH_IN_ARRAY (fd, inputs) {
		REQUIRE(recv(*fd, received, sizeof(received), MSG_DONTWAIT) <= 0);
		close(*fd);
	}
	/* The monitor takes a message of any other size for a failure. */
	for (ssize_t count; (count = recv(others[0], received, sizeof(received), MSG_DONTWAIT)) > 0;)
		REQUIRE(count == sizeof(struct init_message));
	FOR_EACH_IN_ARRAY (fd, others)
		close(*fd);
	REQUIRE(count_descriptors() == before);
}
