/* Carries bytes both ways between two sockets. What cannot be sent yet stays unread, so it needs no buffer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum side {
	INSIDE,
	OUTSIDE,
};

struct pump {
	struct pump_side {
		int fd;
		bool readable, writable; /* as far as we know */
		bool ended;              /* nothing more will be carried from here */
		uint64_t carried;
	} sides[2];
	bool broken;
};

enum pump_state {
	PUMP_WAITING,
	PUMP_BUSY, /* there is more, but other connections come first */
	PUMP_DONE,
};

/* `events` are epoll's, edge-triggered. */
void pump_notice(struct pump *pump, enum side side, uint32_t events);
enum pump_state pump_run(struct pump *pump);
