/*
 * On one kernel, what a command wrote is in its pipes by the time that anyone hears of its end. Across the
 * link it is still on its way. So an exit, a stop and an interpreter's reply wait until the host has
 * acknowledged the output that their group had by then.
 */
#include <unistd.h>

#include "init/agent/agent.h"

/* More than a pty can hold. It does not tell how much that is just now. */
#define PTY_CAPACITY (128 * KIB)

static struct delayed {
	struct delayed *next;
	uint32_t channel;
	uint64_t group;
	struct link_packet packet; /* if it has a length */
	size_t length;
	char bytes[];
} * waiting;

static bool is_output(const struct link_channel *channel, uint64_t group)
{
	return channel->id && channel->group == group &&
	       (channel->kind == LINK_BYTES_OUT || channel->kind == LINK_PTY);
}

static void mark_output(uint64_t group)
{
	FOR_EACH_CHANNEL (channel) {
		int unread = PTY_CAPACITY;

		if (is_output(channel, group) &&
		    (channel->kind == LINK_PTY || ioctl(channel->fd, FIONREAD, &unread) == 0))
			channel->flush_to = channel->sent + (uint64_t)unread;
	}
}

static bool is_flushed(uint64_t group)
{
	FOR_EACH_CHANNEL (channel) {
		struct pollfd more = { .fd = channel->fd, .events = POLLIN };

		if (!is_output(channel, group))
			continue;
		/* Also for a pipe, since the workload can open it again and read it. */
		if (channel->flush_to > channel->sent && (poll(&more, 1, 0) <= 0 || channel->has_ended))
			channel->flush_to = channel->sent;
		if (channel->acknowledged < channel->flush_to && !channel->is_closing)
			return false;
	}
	return true;
}

static struct delayed *delay(struct link_channel *channel, uint64_t group, size_t length)
{
	struct delayed *entry = calloc(1, sizeof(*entry) + length), **last = &waiting;

	if (!entry)
		_exit(1);
	*entry = (struct delayed){ .channel = channel->id, .group = group, .length = length };
	while (*last)
		last = &(*last)->next;
	*last = entry;
	channel->delayed++;
	mark_output(group);
	return entry;
}

/* With `forced`, that group waits no longer. 0 is no group. */
static void release(uint64_t forced)
{
	uint64_t blocked = 0;

	for (struct delayed **place = &waiting, *entry; (entry = *place);) {
		struct link_channel *channel = link_channel_find(entry->channel);

		if (entry->group != forced && (entry->group == blocked || !is_flushed(entry->group))) {
			blocked = entry->group;
			place = &entry->next;
			continue;
		}
		if (channel && entry->packet.length)
			link_channel_send_packet(channel, &entry->packet, 0);
		else if (channel)
			link_channel_send_bytes(channel, entry->bytes, entry->length);
		if (channel)
			channel->delayed--;
		*place = entry->next;
		free(entry);
	}
}

void ordering_release(void)
{
	release(0);
}

void ordering_send_packet(struct link_channel *channel, const struct link_packet *packet, uint32_t carried)
{
	const struct init_message *message = &packet->message;
	bool is_inits = channel->kind == LINK_MESSAGES_OUT;
	uint64_t group = is_inits && message->command ? message->command : channel->group;

	/* The monitor ends a box that is slow to confirm a kill, and wants the exit status before that. */
	if (is_inits && message->type == INIT_KILLED)
		release(group);
	if (!carried && (message->type == INIT_EXITED || message->type == INIT_STOPPED))
		delay(channel, group, 0)->packet = *packet;
	else
		link_channel_send_packet(channel, packet, carried);
}

void ordering_send_bytes(struct link_channel *channel, const char *bytes, size_t length)
{
	if (channel->kind == LINK_REPLIES)
		memcpy(delay(channel, channel->group, length)->bytes, bytes, length);
	else
		link_channel_send_bytes(channel, bytes, length);
}
