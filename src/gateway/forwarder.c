#include "gateway/forwarder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/macro.h"

#define ROUNDS_PER_TURN 8
#define PIPE_SIZE (512 * KIB)
#define FAST_READ ((ssize_t)(32 * KIB))

struct forwarder_pipe {
	int ends[2];
	size_t held;
	bool grown;
};

static char buffer[256 * KIB];
static struct forwarder_pipe pipes[FORWARDER_PIPES], *free_pipes[FORWARDER_PIPES];
static size_t free_count;

void forwarders_open(void)
{
	FOR_EACH_IN_ARRAY (each, pipes)
		if (pipe2(each->ends, O_NONBLOCK) == 0)
			free_pipes[free_count++] = each;
}

void forwarder_notice(struct forwarder *forwarder, enum side side, uint32_t events)
{
	forwarder->sides[side].readable |= (events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0;
	forwarder->sides[side].writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
	/* Nothing more can be sent to a socket that failed, but what it sent before is still delivered. */
	if (events & EPOLLERR)
		forwarder->broken = forwarder->sides[!side].ended = true;
}

static bool discard(int fd, ssize_t count)
{
	while (count > 0) {
		ssize_t dropped = recv(fd, buffer, (size_t)count, MSG_TRUNC);

		if (dropped <= 0)
			return false;
		count -= dropped;
	}
	return true;
}

static bool can_carry(const struct forwarder_side *from, const struct forwarder_side *to)
{
	return !from->ended && (from->readable || from->pipe) && to->writable;
}

static size_t send_copy(struct forwarder *forwarder, struct forwarder_side *from, struct forwarder_side *to,
			const void *bytes, size_t length)
{
	ssize_t sent = send(to->fd, bytes, length, MSG_NOSIGNAL);
	size_t taken = sent > 0 ? (size_t)sent : 0;

	if ((sent < 0 && errno != EAGAIN) || !discard(from->fd, sent))
		forwarder->broken = from->ended = true;
	from->carried += taken;
	to->writable = taken == length;
	return taken;
}

size_t forwarder_send_copy(struct forwarder *forwarder, const void *bytes, size_t length)
{
	return send_copy(forwarder, &forwarder->sides[INSIDE], &forwarder->sides[OUTSIDE], bytes, length);
}

static void copy(struct forwarder *forwarder, struct forwarder_side *from, struct forwarder_side *to)
{
	ssize_t count = recv(from->fd, buffer, sizeof(buffer), MSG_PEEK);

	if (count < 0 && errno == EAGAIN) {
		from->readable = false;
	} else if (count < 0) {
		forwarder->broken = from->ended = to->ended = true;
	} else if (count == 0) {
		from->ended = true;
		if (!forwarder->broken)
			shutdown(to->fd, SHUT_WR);
	} else {
		from->fast = count >= FAST_READ;
		send_copy(forwarder, from, to, buffer, (size_t)count);
	}
}

/* A pipe that cannot be emptied is never used again, since its bytes would reach another connection. */
static void return_pipe(struct forwarder_side *side)
{
	struct forwarder_pipe *pipe = side->pipe;

	for (ssize_t count; pipe->held > 0 && (count = read(pipe->ends[0], buffer, sizeof(buffer))) > 0;)
		pipe->held -= (size_t)count;
	if (pipe->held == 0)
		free_pipes[free_count++] = pipe;
	side->pipe = NULL;
}

static void empty_pipe(struct forwarder *forwarder, struct forwarder_side *from, struct forwarder_side *to)
{
	ssize_t sent = splice(from->pipe->ends[0], NULL, to->fd, NULL, from->pipe->held, SPLICE_F_NONBLOCK);

	if (sent > 0) {
		from->carried += (uint64_t)sent;
		from->pipe->held -= (size_t)sent;
	} else if (sent < 0 && errno == EAGAIN) {
		to->writable = false;
	} else {
		forwarder->broken = from->ended = true;
	}
	if (from->ended || from->pipe->held == 0)
		return_pipe(from);
}

/*
 * Splices from the socket into a free pipe. After false the caller uses `copy`, which also decides whether
 * the stream has ended: splice cannot tell TCP urgent data from the end of the stream.
 */
static bool fill_pipe(struct forwarder *forwarder, struct forwarder_side *from, struct forwarder_side *to)
{
	if (!from->fast || free_count == 0)
		return false;

	struct forwarder_pipe *pipe = free_pipes[free_count - 1];

	/* Grow a pipe only at its first use, as all pipes of a uid share a quota. A small pipe works too. */
	if (!pipe->grown)
		fcntl(pipe->ends[1], F_SETPIPE_SZ, (int)PIPE_SIZE);
	pipe->grown = true;

	ssize_t count = splice(from->fd, NULL, pipe->ends[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);

	if (count < 0 && errno != EAGAIN)
		forwarder->broken = from->ended = to->ended = true;
	if (count <= 0)
		return from->ended;
	from->fast = count >= FAST_READ;
	from->pipe = free_pipes[--free_count];
	from->pipe->held = (size_t)count;
	return true;
}

static void carry(struct forwarder *forwarder, struct forwarder_side *from, struct forwarder_side *to)
{
	if (!from->pipe && !fill_pipe(forwarder, from, to))
		copy(forwarder, from, to);
	if (from->pipe)
		empty_pipe(forwarder, from, to);
}

void forwarder_release(struct forwarder *forwarder)
{
	FOR_EACH_IN_ARRAY (side, forwarder->sides)
		if (side->pipe)
			return_pipe(side);
}

enum forwarder_state forwarder_run(struct forwarder *forwarder)
{
	struct forwarder_side *inside = &forwarder->sides[INSIDE], *outside = &forwarder->sides[OUTSIDE];

	for (int round = 0; can_carry(inside, outside) || can_carry(outside, inside); round++) {
		if (round == ROUNDS_PER_TURN)
			return FORWARDER_BUSY;
		if (can_carry(inside, outside))
			carry(forwarder, inside, outside);
		if (can_carry(outside, inside))
			carry(forwarder, outside, inside);
	}
	return inside->ended && outside->ended ? FORWARDER_DONE : FORWARDER_WAITING;
}
