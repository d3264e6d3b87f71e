#include "gateway/pump.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/macro.h"

#define ROUNDS_PER_TURN 8

static char buffer[256 * KIB];

void pump_notice(struct pump *pump, enum side side, uint32_t events)
{
	pump->sides[side].readable |= (events & (EPOLLIN | EPOLLHUP | EPOLLERR)) != 0;
	pump->sides[side].writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
	/* What it sent before it failed is still delivered. */
	if (events & EPOLLERR)
		pump->broken = pump->sides[!side].ended = true;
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

static bool can_carry(const struct pump_side *from, const struct pump_side *to)
{
	return !from->ended && from->readable && to->writable;
}

static void carry(struct pump *pump, struct pump_side *from, struct pump_side *to)
{
	ssize_t count = recv(from->fd, buffer, sizeof(buffer), MSG_PEEK);

	if (count < 0 && errno == EAGAIN) {
		from->readable = false;
	} else if (count < 0) {
		pump->broken = from->ended = to->ended = true;
	} else if (count == 0) {
		from->ended = true;
		if (!pump->broken)
			shutdown(to->fd, SHUT_WR);
	} else {
		ssize_t sent = send(to->fd, buffer, (size_t)count, MSG_NOSIGNAL);

		if (sent < 0 && errno == EAGAIN)
			sent = 0;
		if (sent < 0 || !discard(from->fd, sent))
			pump->broken = from->ended = true;
		from->carried += sent > 0 ? (uint64_t)sent : 0;
		to->writable = sent == count;
	}
}

enum pump_state pump_run(struct pump *pump)
{
	struct pump_side *inside = &pump->sides[INSIDE], *outside = &pump->sides[OUTSIDE];

	for (int round = 0; can_carry(inside, outside) || can_carry(outside, inside); round++) {
		if (round == ROUNDS_PER_TURN)
			return PUMP_BUSY;
		if (can_carry(inside, outside))
			carry(pump, inside, outside);
		if (can_carry(outside, inside))
			carry(pump, outside, inside);
	}
	return inside->ended && outside->ended ? PUMP_DONE : PUMP_WAITING;
}
