/*
 * Carries bytes both ways between two sockets. What cannot be sent yet stays unread, so a connection needs no
 * buffer. A fast stream borrows one of a few pipes, if one is free, and is spliced without a copy.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PUMP_PIPES 8

enum side {
	INSIDE,
	OUTSIDE,
};

struct pump {
	struct pump_side {
		int fd;
		bool readable, writable; /* as far as we know */
		bool ended;              /* nothing more will be carried from here */
		bool fast;
		struct pump_pipe *pipe; /* only while it holds bytes from here */
		uint64_t carried;
	} sides[2];
	bool broken;
};

enum pump_state {
	PUMP_WAITING,
	PUMP_BUSY, /* there is more, but other connections come first */
	PUMP_DONE,
};

/* Makes the pipes, or as many as it can. */
void pumps_open(void);

/* `events` are epoll's, edge-triggered. */
void pump_notice(struct pump *pump, enum side side, uint32_t events);
enum pump_state pump_run(struct pump *pump);
/* Sends the caller's own copy of the next bytes from inside, in their place. Returns how many went. */
size_t pump_send_copy(struct pump *pump, const void *bytes, size_t length);
/* Drops what is still under way. */
void pump_release(struct pump *pump);
