/* Messages of one fixed size between the runtime and a process that it has put in a container. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum message_type {
	MESSAGE_CLOSED, /* not sent: the other end has gone, or has called execve */
	MESSAGE_ERROR,
	MESSAGE_PROCEED,
	SETUP_WANT_ID_MAPS,
	SETUP_PID,        /* value: the final process, as the runtime sees it */
	SETUP_WANT_MOUNT, /* value: an index into the plan's mounts */
	SETUP_MOUNT,      /* fd: that mount, detached */
	SETUP_WANT_HOOKS,
	SETUP_TERMINAL,         /* fd: the pty's master */
	SETUP_READY,            /* value: where the process keeps its private network, or -1 */
	SETUP_ENGINE_LISTENER,  /* value: the descriptor's number in the sender */
	SETUP_PROFILE_LISTENER, /* fd: the profile's seccomp listener */
	MESSAGE_EXITED,         /* to the supervisor; value: init's wait status */
	MESSAGE_SCRATCH,        /* to the supervisor; fd: a directory on the scratch tmpfs */
	MESSAGE_GATEWAY,        /* to the supervisor; fd: the gateway's events */
};

struct message {
	enum message_type type;
	int value;
	int fd;
};

#define MESSAGE_INIT ((struct message){ .fd = -1 })

void message_close(struct message *message);

_must_check_ int channel_make(int *one_end, int *other_end, struct error *err);

_must_check_ int channel_send(int channel, enum message_type type, int value, int fd, struct error *err);
void channel_send_error(int channel, const struct error *failure);

/* The other end's error becomes ours. */
_must_check_ int channel_receive(int channel, struct message *message, struct error *err);
/* Fails unless the message is of that type. */
_must_check_ int message_check(const struct message *message, enum message_type type, struct error *err);
/* Both together. With a NULL `message`, makes no call but read(2). */
_must_check_ int channel_expect(int channel, enum message_type type, struct message *message,
				struct error *err);

_must_check_ int channel_proceed(int channel, struct error *err);
/* Sends a request and waits to be told to proceed. */
_must_check_ int channel_ask(int channel, enum message_type type, int value, int fd, struct error *err);
