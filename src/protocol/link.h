/*
 * The link is one stream of bytes across a wall, between wall-proxy and the agent. No descriptor can cross,
 * so each side keeps its own, and a channel copies between the two. A packet can carry a channel as it would
 * a descriptor. Both ends are of one build, and are static. The host takes all that it reads to be hostile.
 */
#pragma once

#include <poll.h>
#include <sys/ioctl.h>

#include "protocol/init_messages.h"

#define LINK_MAX_PAYLOAD (64 * KIB)
/* How much of a channel may be on its way. So a reader that stalls holds up no other channel. */
#define LINK_WINDOW (2 * LINK_MAX_PAYLOAD)
#define LINK_MAX_CHANNELS 4096
/* The host numbers its channels from 1. The agent gives a terminal its launch socket's number, with this. */
#define LINK_AGENTS_BIT 0x80000000U

enum link_frame_type {
	LINK_OPEN = 1,     /* to the agent; value: an enum link_kind; payload: a uint64_t, its group */
	LINK_DATA = 2,     /* payload: bytes */
	LINK_PACKET = 3,   /* payload: one packet; value: the channel that it carries, or 0 */
	LINK_ACK = 4,      /* value: how much has been written to the descriptor */
	LINK_CLOSE = 5,    /* deliver what you hold, and close */
	LINK_HANDED = 6,   /* to the agent; payload: a group, whose channels no packet will carry again */
	LINK_SPAWN = 7,    /* to the agent: this socket is a session, and holds its first packets */
	LINK_TERMINAL = 8, /* to the agent; payload: a struct terminal_state; value: 1 if its modes count */
};

struct link_frame {
	uint32_t type, channel, value, length;
};

/* "In" is towards the workload. */
enum link_kind {
	LINK_BYTES_IN,
	LINK_BYTES_OUT,
	LINK_REPLIES, /* as LINK_BYTES_OUT, but it never overtakes the output of its group */
	LINK_FILE,    /* sent whole, before the packet that carries it */
	LINK_NULL,
	LINK_PTY,
	LINK_SOCKET, /* a session, or a launch socket */
	LINK_MESSAGES_IN,
	LINK_MESSAGES_OUT,
	LINK_KIND_COUNT,
};

/* The channels of a box's command are a group with its number. A session's has this bit. */
#define LINK_SESSION_GROUP (UINT64_C(1) << 63)

struct terminal_state {
	char modes[64]; /* the kernel's struct termios */
	struct winsize size;
};

struct link_packet {
	uint32_t length;
	int fd;
	union {
		int32_t number;
		struct init_message message;
	};
};

struct link_channel {
	uint32_t id; /* 0 in a free slot */
	enum link_kind kind;
	uint64_t group;
	int fd;
	bool reads, writes;
	bool has_ended, is_closing; /* our descriptor has, and the other side's has */
	uint64_t sent, acknowledged;
	char *held; /* what the other side has sent; for a socket, as struct link_packet */
	size_t held_start, held_end;

	/* The agent's. */
	int given;         /* the workload's end, until LINK_HANDED */
	unsigned delayed;  /* how much of it waits for the group's output */
	uint64_t flush_to; /* how much of it must be acknowledged first */
	/* The host's. */
	bool has_given_pty;
	struct winsize size;
};

/* What differs between the two sides. */
struct link_side {
	/* Takes any frame but LINK_DATA, LINK_ACK and LINK_CLOSE. `channel` may be NULL. False ends the link.
	 */
	bool (*hear)(const struct link_frame *frame, struct link_channel *channel, const char *payload);
	/* These two have been read from a descriptor, and are to be sent. The packet's is the callee's to
	 * close. */
	void (*send_packet)(struct link_channel *channel, struct link_packet *packet);
	void (*send_bytes)(struct link_channel *channel, const char *bytes, size_t length);
	/* As read(2) and write(2), and they must not block. */
	ssize_t (*read)(int fd, void *bytes, size_t length);
	ssize_t (*write)(struct link_channel *channel, const char *bytes, size_t length);
};

extern struct link_channel link_channels[LINK_MAX_CHANNELS];
extern size_t link_channel_limit; /* no slot from here up is in use */

#define FOR_EACH_CHANNEL(channel)                                                                        \
	for (struct link_channel *channel = link_channels; channel < link_channels + link_channel_limit; \
	     channel++)

/* link.c: the stream. Running out of memory ends the process. */

void link_begin(int fd, const struct link_side *side);
void link_send(enum link_frame_type type, uint32_t channel, uint32_t value, const void *payload,
	       size_t length);
/* Waits once, also for the caller's `others`, and moves what can be moved. False when the link has ended. */
bool link_turn(struct pollfd *others, size_t count, int timeout_ms);
/* Takes bytes of the stream. False if they break the protocol. */
bool link_take(const char *bytes, size_t length);

/* link_channels.c */

/* Takes `fd`. NULL if there is no room. */
struct link_channel *link_channel_add(uint32_t id, enum link_kind kind, uint64_t group, int fd, bool on_host);
struct link_channel *link_channel_find(uint32_t id);
void link_channel_remove(struct link_channel *channel);
void link_channel_send_bytes(struct link_channel *channel, const char *bytes, size_t length);
void link_channel_send_packet(struct link_channel *channel, const struct link_packet *packet,
			      uint32_t carried);
/* Each delivers as much as it can at once. False if the other side has overrun the window. */
bool link_channel_hold_bytes(struct link_channel *channel, const char *bytes, size_t length);
bool link_channel_hold_packet(struct link_channel *channel, const char *bytes, size_t length, int fd);
/* Reads and sends once. False if there was nothing. */
bool link_channel_read(struct link_channel *channel);
/* What to wait for, and what to do about the answer. */
struct pollfd link_channel_watch(const struct link_channel *channel, bool may_read);
void link_channel_move(struct link_channel *channel, short events);

extern const struct link_side *link_side;
