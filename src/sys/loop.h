/* The event loop of a helper: one for each process, on epoll. It allocates nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "base/error.h"

/* Reported once for each change, so a handler goes on until it would block. */
#define LOOP_EDGES (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)

/* What a descriptor is for. The serial tells a table's entry from an earlier one in the same place. */
struct watch {
	uint16_t kind, index;
	uint32_t serial;
};

_must_check_ int loop_open(struct error *err);
_must_check_ int loop_add(int fd, uint32_t events, struct watch watch);
/* Also reports the descriptor again if it is still ready. */
void loop_change(int fd, uint32_t events, struct watch watch);
void loop_remove(int fd);

/* A time that many milliseconds from now, by which loop_turn will return true. */
int64_t loop_deadline(int64_t milliseconds);
/* Whether the deadline has passed. If not, it stays set. */
bool loop_passed(int64_t deadline);

/* Waits, and handles what is ready. After true, the caller gives every live deadline to loop_passed. */
bool loop_turn(void (*handle)(struct watch watch, uint32_t events));
