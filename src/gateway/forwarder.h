/*
 * Carries bytes both ways between two sockets. What cannot be sent yet stays unread, so a connection needs no
 * buffer. A fast stream borrows one of a few pipes, if one is free, and is spliced without a copy.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FORWARDER_PIPES 8

enum side {
	INSIDE,
	OUTSIDE,
};

struct forwarder {
	struct forwarder_side {
		int fd;
		bool readable, writable; /* as far as we know */
		bool ended;              /* nothing more will be carried from here */
		bool fast;
		struct forwarder_pipe *pipe; /* only while it holds bytes from here */
		uint64_t carried;
	} sides[2];
	bool broken;
};

enum forwarder_state {
	FORWARDER_WAITING,
	FORWARDER_BUSY, /* there is more, but other connections come first */
	FORWARDER_DONE,
};

/* Makes the pipes, or as many as it can. */
void forwarders_open(void);

/* `events` are epoll's, edge-triggered. */
void forwarder_notice(struct forwarder *forwarder, enum side side, uint32_t events);
enum forwarder_state forwarder_run(struct forwarder *forwarder);
/*
 * Sends `bytes` outside, and discards as many from the inside socket. This is for bytes that the caller has
 * peeked at and checked. Returns how many were sent.
 */
size_t forwarder_send_copy(struct forwarder *forwarder, const void *bytes, size_t length);
/* Discards the bytes that are still in the forwarder's pipes, and frees the pipes for other connections. */
void forwarder_release(struct forwarder *forwarder);
