/*
 * Messages of one fixed size between two processes of ours: a type, a number and at most one descriptor.
 * Each conversation numbers its own types in a header of src/protocol. Those below are common to all.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum common_message {
	MESSAGE_CLOSED = 0, /* not sent: the other end has gone, or has called execve */
	MESSAGE_PROCEED = 2,

	/* One for each enum error_type. The value is an errno, and a line of text comes with it. */
	MESSAGE_FAILED = 1,
	MESSAGE_REFUSED = 100,
	MESSAGE_EXEC_FAILED = 101,
};

/* `start` may be a later release than the init that it talks to, so this layout and the numbers are fixed. */
struct channel_packet {
	int32_t type, value;
	char text[1024];
};

struct message {
	int type, value;
	int fd;
};

#define MESSAGE_INIT ((struct message){ .fd = -1 })

void message_close(struct message *message);

_must_check_ int channel_make(int *one_end, int *other_end, struct error *err);

/* Returns a bare negative errno, for a caller that names the other end itself. */
int channel_post(int channel, int type, int value, int fd);
/* Whether that errno means that the other end has gone. */
bool channel_was_closed(int code);
/* If the other end has gone, the error that it left behind becomes ours. */
_must_check_ int channel_send(int channel, int type, int value, int fd, struct error *err);
void channel_send_error(int channel, const struct error *failure);

/* The other end's error becomes ours. */
_must_check_ int channel_receive(int channel, struct message *message, struct error *err);
/* Fails unless the message is of that type. */
_must_check_ int message_check(const struct message *message, int type, struct error *err);
/* Both together. With a NULL `message`, makes no call but read(2). */
_must_check_ int channel_expect(int channel, int type, struct message *message, struct error *err);

_must_check_ int channel_proceed(int channel, struct error *err);
/* Sends a request and waits to be told to proceed. */
_must_check_ int channel_ask(int channel, int type, int value, int fd, struct error *err);
