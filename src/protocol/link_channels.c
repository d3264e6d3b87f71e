/* One side of each of the link's channels: a descriptor, and what is on its way to or from it. */
#include "protocol/link.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "protocol/packets.h"

/* Each may stand for a descriptor on the other side. */
#define PACKET_WINDOW (64 * sizeof(struct link_packet))

struct link_channel link_channels[LINK_MAX_CHANNELS];
size_t link_channel_limit;

static const struct {
	bool goes_in, goes_out, has_packets;
} kinds[LINK_KIND_COUNT] = {
	[LINK_BYTES_IN] = { .goes_in = true },
	[LINK_BYTES_OUT] = { .goes_out = true },
	[LINK_REPLIES] = { .goes_out = true },
	[LINK_FILE] = { .goes_in = true },
	[LINK_PTY] = { .goes_in = true, .goes_out = true },
	[LINK_SOCKET] = { .goes_in = true, .goes_out = true, .has_packets = true },
	[LINK_MESSAGES_IN] = { .goes_in = true, .has_packets = true },
	[LINK_MESSAGES_OUT] = { .goes_out = true, .has_packets = true },
};

struct link_channel *link_channel_add(uint32_t id, enum link_kind kind, uint64_t group, int fd, bool on_host)
{
	struct link_channel *channel = link_channels;

	while (channel < link_channels + link_channel_limit && channel->id)
		channel++;
	if (channel == link_channels + LINK_MAX_CHANNELS) {
		close(fd);
		return NULL;
	}
	link_channel_limit += channel == link_channels + link_channel_limit;
	*channel = (struct link_channel){ .id = id,
					  .kind = kind,
					  .group = group,
					  .fd = fd,
					  .reads = on_host ? kinds[kind].goes_in : kinds[kind].goes_out,
					  .writes = on_host ? kinds[kind].goes_out : kinds[kind].goes_in,
					  .given = -1 };
	return channel;
}

struct link_channel *link_channel_find(uint32_t id)
{
	FOR_EACH_CHANNEL (channel)
		if (id && channel->id == id)
			return channel;
	return NULL;
}

static struct link_packet *next_packet(const struct link_channel *channel)
{
	return (struct link_packet *)(void *)(channel->held + channel->held_start);
}

void link_channel_remove(struct link_channel *channel)
{
	for (; kinds[channel->kind].has_packets && channel->held_start < channel->held_end;
	     channel->held_start += sizeof(struct link_packet))
		if (next_packet(channel)->fd >= 0)
			close(next_packet(channel)->fd);
	if (channel->given >= 0)
		close(channel->given);
	close(channel->fd);
	free(channel->held);
	*channel = (struct link_channel){ 0 };
	while (link_channel_limit > 0 && !link_channels[link_channel_limit - 1].id)
		link_channel_limit--;
}

void link_channel_send_bytes(struct link_channel *channel, const char *bytes, size_t length)
{
	link_send(LINK_DATA, channel->id, 0, bytes, length);
}

void link_channel_send_packet(struct link_channel *channel, const struct link_packet *packet,
			      uint32_t carried)
{
	channel->sent += sizeof(*packet);
	link_send(LINK_PACKET, channel->id, carried, &packet->message, packet->length);
}

/* The monitor's stream is a pipe, which takes so small a write whole or not at all. */
static ssize_t deliver_packet(struct link_channel *channel)
{
	struct link_packet *packet = next_packet(channel);
	bool delivered = packet->fd >= 0
				 ? packet_send(channel->fd, &packet->message, packet->length, packet->fd)
				 : link_side->write(channel, (char *)&packet->message, packet->length) >= 0;

	if (!delivered && errno == EAGAIN)
		return -1;
	if (packet->fd >= 0)
		close(packet->fd);
	return sizeof(*packet);
}

/* What a broken descriptor refuses is dropped. The other side learns of it when that has been read to its
 * end. */
static void deliver(struct link_channel *channel)
{
	size_t first = channel->held_start;

	while (channel->held_start < channel->held_end) {
		size_t left = channel->held_end - channel->held_start;
		ssize_t count =
			kinds[channel->kind].has_packets
				? deliver_packet(channel)
				: link_side->write(channel, channel->held + channel->held_start, left);

		if (count < 0 && errno == EAGAIN)
			break;
		channel->has_ended |= count <= 0 && !channel->reads;
		channel->held_start += count > 0 ? (size_t)count : left;
	}
	if (channel->held_start > first)
		link_send(LINK_ACK, channel->id, (uint32_t)(channel->held_start - first), NULL, 0);
	if (channel->held_start == channel->held_end)
		channel->held_start = channel->held_end = 0;
}

static bool hold(struct link_channel *channel, const void *bytes, size_t length)
{
	size_t waiting = channel->held_end - channel->held_start;

	if (!channel->writes || length > LINK_WINDOW - waiting ||
	    (!channel->held && !(channel->held = malloc(LINK_WINDOW))))
		return false;
	if (channel->held_end + length > LINK_WINDOW) {
		memmove(channel->held, channel->held + channel->held_start, waiting);
		channel->held_start = 0;
		channel->held_end = waiting;
	}
	memcpy(channel->held + channel->held_end, bytes, length);
	channel->held_end += length;
	deliver(channel);
	return true;
}

bool link_channel_hold_bytes(struct link_channel *channel, const char *bytes, size_t length)
{
	return !kinds[channel->kind].has_packets && hold(channel, bytes, length);
}

bool link_channel_hold_packet(struct link_channel *channel, const char *bytes, size_t length, int fd)
{
	struct link_packet packet = { .length = (uint32_t)length, .fd = fd };

	if (kinds[channel->kind].has_packets && length > 0 && length <= sizeof(packet.message)) {
		memcpy(&packet.message, bytes, length);
		if (hold(channel, &packet, sizeof(packet)))
			return true;
	}
	if (fd >= 0)
		close(fd);
	return false;
}

static size_t room(const struct link_channel *channel)
{
	uint64_t window = kinds[channel->kind].has_packets ? PACKET_WINDOW : LINK_WINDOW;
	uint64_t used = channel->sent - channel->acknowledged;

	return used < window && channel->reads && !channel->has_ended && !channel->is_closing ? window - used
											      : 0;
}

static ssize_t read_packet(struct link_channel *channel)
{
	struct link_packet packet = { .fd = -1 };
	ssize_t count = packet_receive(channel->fd, MSG_DONTWAIT, &packet.message, sizeof(packet.message),
				       &packet.fd);

	if (count < 0 && errno == ENOTSOCK)
		count = read(channel->fd, &packet.message, sizeof(packet.message));
	packet.length = (uint32_t)count;
	if (count > 0)
		link_side->send_packet(channel, &packet);
	return count;
}

static ssize_t read_bytes(struct link_channel *channel)
{
	static char chunk[LINK_MAX_PAYLOAD];
	ssize_t count = link_side->read(channel->fd, chunk,
					room(channel) < sizeof(chunk) ? room(channel) : sizeof(chunk));

	if (count > 0) {
		channel->sent += (size_t)count;
		link_side->send_bytes(channel, chunk, (size_t)count);
	}
	return count;
}

bool link_channel_read(struct link_channel *channel)
{
	if (room(channel) == 0)
		return false;

	ssize_t count = kinds[channel->kind].has_packets ? read_packet(channel) : read_bytes(channel);

	/* ECONNRESET: the other end closed with packets unread, and its own may follow. */
	channel->has_ended |= count == 0 || (count < 0 && errno != EAGAIN && errno != ECONNRESET);
	return count > 0;
}

/* A descriptor that is only written is watched all the same, for its reader's going. */
struct pollfd link_channel_watch(const struct link_channel *channel, bool may_read)
{
	short events = (may_read && room(channel) > 0 ? POLLIN : 0) |
		       (channel->held_start < channel->held_end ? POLLOUT : 0);
	bool is_watched =
		channel->id && (events || (channel->writes && !channel->reads && !channel->has_ended));

	return (struct pollfd){ .fd = is_watched ? channel->fd : -1, .events = events };
}

void link_channel_move(struct link_channel *channel, short events)
{
	if (!channel->id)
		return;
	if (events)
		deliver(channel);
	if (channel->reads && (events & ~POLLOUT))
		link_channel_read(channel);
	else if (events & (POLLERR | POLLHUP | POLLNVAL))
		channel->has_ended = true;
	/* It stays until all is delivered, since the agent may be waiting for that. */
	if (channel->has_ended && channel->sent == channel->acknowledged && !channel->delayed)
		link_send(LINK_CLOSE, channel->id, 0, NULL, 0);
	else if (!channel->is_closing || channel->held_start < channel->held_end)
		return;
	link_channel_remove(channel);
}
