#include "sys/channel.h"

#include <sys/socket.h>

#include "sys/file.h"
#include "sys/unix.h"

static const int error_messages[] = {
	[ERROR_FAILURE] = MESSAGE_FAILED,
	[ERROR_REFUSAL] = MESSAGE_REFUSED,
	[ERROR_EXEC] = MESSAGE_EXEC_FAILED,
};

void message_close(struct message *message)
{
	fd_close(&message->fd);
}

int channel_make(int *one_end, int *other_end, struct error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot make a socket pair");
	*one_end = ends[0];
	*other_end = ends[1];
	return 0;
}

static int receive(int channel, struct message *message, bool with_fd, struct error *err)
{
	struct channel_packet packet;
	ssize_t count;

	/*
	 * If the other end closed with messages unread, the kernel reports ECONNRESET once. What that end
	 * sent before it closed is still queued behind that error.
	 */
	do
		count = socket_receive(channel, &packet, sizeof(packet), with_fd ? &message->fd : NULL);
	while (count == -ECONNRESET);

	if (count == -EAGAIN)
		return fail(err, ETIMEDOUT,
			    "the process in the container does not answer; something may have stopped it");
	if (count < 0)
		return fail_code(err, (int)count, "cannot hear from the container's process");
	if (count == 0) {
		message->type = MESSAGE_CLOSED;
		return 0;
	}
	if (count != sizeof(packet) || packet.type == MESSAGE_CLOSED)
		return fail(err, EPROTO, "malformed message during set-up");
	for (enum error_type type = 0; type < ARRAY_SIZE(error_messages); type++)
		if (packet.type == error_messages[type])
			return fail_as(err, type,
				       fail(err, packet.value > 0 ? packet.value : EIO, "%.*s",
					    (int)sizeof(packet.text), packet.text));
	if (with_fd && message->fd == DESCRIPTOR_LOST)
		return fail(err, EBADF,
			    "a descriptor was lost during set-up: too many files are open, or a security "
			    "policy forbids passing it");
	message->type = packet.type;
	message->value = packet.value;
	return 0;
}

int channel_receive(int channel, struct message *message, struct error *err)
{
	message_close(message);
	return receive(channel, message, true, err);
}

int channel_post(int channel, int type, int value, int fd)
{
	struct channel_packet packet = { .type = type, .value = value };

	return socket_send(channel, &packet, sizeof(packet), fd);
}

bool channel_was_closed(int code)
{
	return code == -EPIPE || code == -ECONNRESET;
}

int channel_send(int channel, int type, int value, int fd, struct error *err)
{
	int result = channel_post(channel, type, value, fd);

	/* If the other end has gone, what it said last is the better explanation. */
	if (channel_was_closed(result))
		TRY(channel_expect(channel, MESSAGE_PROCEED, NULL, err));
	return result < 0 ? fail_code(err, result, "cannot reach the container's process") : 0;
}

void channel_send_error(int channel, const struct error *failure)
{
	struct channel_packet packet = { .type = error_messages[failure->type], .value = failure->code };

	for (size_t i = 0; i < sizeof(packet.text) && failure->message[i]; i++)
		packet.text[i] = failure->message[i];
	if (socket_send(channel, &packet, sizeof(packet), -1) < 0)
		return; /* nobody is left to tell */
}

int message_check(const struct message *message, int type, struct error *err)
{
	if (message->type == type)
		return 0;
	if (message->type == MESSAGE_CLOSED)
		return fail(err, ECHILD, "the container's process died during set-up");
	return fail(err, EPROTO, "message %d out of turn during set-up", message->type);
}

int channel_expect(int channel, int type, struct message *message, struct error *err)
{
	struct message unused = MESSAGE_INIT;

	TRY(message ? channel_receive(channel, message, err) : receive(channel, &unused, false, err));
	return message_check(message ?: &unused, type, err);
}

int channel_proceed(int channel, struct error *err)
{
	return channel_send(channel, MESSAGE_PROCEED, 0, -1, err);
}

int channel_ask(int channel, int type, int value, int fd, struct error *err)
{
	TRY(channel_send(channel, type, value, fd, err));
	return channel_expect(channel, MESSAGE_PROCEED, NULL, err);
}
