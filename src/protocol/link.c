/* The link's stream, its frames, and the loop that both sides run. */
#include "protocol/link.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Past the first, no descriptor is read. Past the second, neither is the stream, whose answers pile up. */
#define QUEUE_BUSY (256 * KIB)
#define QUEUE_FULL (64 * MIB)
#define MOST_OTHERS 1024

const struct link_side *link_side;

static int stream = -1;
static struct {
	char *bytes;
	size_t start, end, capacity;
} queue;
static struct {
	struct link_frame header;
	char payload[LINK_MAX_PAYLOAD];
} arriving;
static size_t arrived;

void link_begin(int fd, const struct link_side *side)
{
	FOR_EACH_CHANNEL (channel)
		if (channel->id)
			link_channel_remove(channel);
	stream = fd;
	link_side = side;
	arrived = queue.start = queue.end = 0;
	fcntl(stream, F_SETFL, O_NONBLOCK);
}

static void enqueue(const void *bytes, size_t length)
{
	if (queue.end + length > queue.capacity && queue.start > 0) {
		memmove(queue.bytes, queue.bytes + queue.start, queue.end - queue.start);
		queue.end -= queue.start;
		queue.start = 0;
	}
	if (queue.end + length > queue.capacity) {
		queue.capacity = 2 * (queue.end + length);
		queue.bytes = realloc(queue.bytes, queue.capacity);
	}
	if (!queue.bytes)
		_exit(1);
	memcpy(queue.bytes + queue.end, bytes, length);
	queue.end += length;
}

void link_send(enum link_frame_type type, uint32_t channel, uint32_t value, const void *payload,
	       size_t length)
{
	struct link_frame header = {
		.type = type, .channel = channel, .value = value, .length = (uint32_t)length
	};

	enqueue(&header, sizeof(header));
	if (length > 0)
		enqueue(payload, length);
}

/* A frame for a channel that is not there has crossed our LINK_CLOSE. */
static bool take_frame(const struct link_frame *frame, const char *payload)
{
	struct link_channel *channel = link_channel_find(frame->channel);

	switch (frame->type) {
	case LINK_DATA:
		return !channel || link_channel_hold_bytes(channel, payload, frame->length);
	case LINK_ACK:
		if (channel)
			channel->acknowledged += frame->value;
		return !channel || channel->acknowledged <= channel->sent;
	case LINK_CLOSE:
		if (channel)
			channel->is_closing = true;
		return true;
	default:
		return link_side->hear(frame, channel, payload);
	}
}

bool link_take(const char *bytes, size_t length)
{
	const size_t header = sizeof(arriving.header);

	while (length > 0) {
		size_t wanted = (arrived < header ? header : header + arriving.header.length) - arrived;
		size_t count = wanted < length ? wanted : length;

		memcpy((char *)&arriving + arrived, bytes, count);
		arrived += count;
		bytes += count;
		length -= count;
		if (arrived < header)
			break;
		if (arriving.header.length > LINK_MAX_PAYLOAD)
			return false;
		if (arrived < header + arriving.header.length)
			continue;
		arrived = 0;
		if (!take_frame(&arriving.header, arriving.payload))
			return false;
	}
	return true;
}

static bool read_stream(void)
{
	static char chunk[LINK_WINDOW];
	ssize_t count = read(stream, chunk, sizeof(chunk));

	return count > 0 ? link_take(chunk, (size_t)count) : count < 0 && errno == EAGAIN;
}

static bool write_stream(void)
{
	ssize_t count = queue.start < queue.end
				? write(stream, queue.bytes + queue.start, queue.end - queue.start)
				: 0;

	if (count > 0)
		queue.start += (size_t)count;
	if (queue.start == queue.end)
		queue.start = queue.end = 0;
	return count >= 0 || errno == EAGAIN;
}

bool link_turn(struct pollfd *others, size_t count, int timeout_ms)
{
	static struct pollfd watched[1 + MOST_OTHERS + LINK_MAX_CHANNELS];
	struct pollfd *of_channels = watched + 1 + count;

	FOR_EACH_CHANNEL (channel)
		link_channel_move(channel, 0);
	if (count > MOST_OTHERS || !write_stream())
		return false;

	size_t queued = queue.end - queue.start, limit = link_channel_limit;

	watched[0] =
		(struct pollfd){ .fd = stream,
				 .events = (queued < QUEUE_FULL ? POLLIN : 0) | (queued > 0 ? POLLOUT : 0) };
	memcpy(watched + 1, others, count * sizeof(*others));
	for (size_t i = 0; i < limit; i++)
		of_channels[i] = link_channel_watch(&link_channels[i], queued < QUEUE_BUSY);
	if (poll(watched, 1 + count + limit, timeout_ms) < 0 && errno != EINTR)
		return false;
	memcpy(others, watched + 1, count * sizeof(*others));
	/* A move may fill a free slot, for which nothing was watched. */
	for (size_t i = 0; i < limit; i++)
		if (of_channels[i].revents)
			link_channel_move(&link_channels[i], of_channels[i].revents);
	return !(watched[0].revents & ~POLLOUT) || read_stream();
}
