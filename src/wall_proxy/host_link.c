/*
 * The host's side of the link. It opens a channel for each descriptor that a session or a launch sends. The
 * other side can write to those that are for output, and can ask for one pty for each launch. That is all.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>
#include <unistd.h>

#include "wall_proxy/wall_proxy.h"

#define NULL_DEVICE makedev(1, 3)
/* Only the foreground of a controlling terminal is told of a new size, and a process can have but one. */
#define RESIZE_CHECK_MS 100
/* Far more than execve takes. */
#define MAX_FILE (32 * MIB)
#define MAX_WAITING 64

static uint32_t last_id;

static uint32_t open_channel(enum link_kind kind, uint64_t group)
{
	last_id = last_id % (LINK_AGENTS_BIT - 1) + 1;
	link_send(LINK_OPEN, last_id, kind, &group, sizeof(group));
	return last_id;
}

/* The agent's pty has the line discipline from here on, and starts with the modes that the client gave ours.
 */
static void start_terminal(struct link_channel *pty)
{
	struct terminal_state state = { 0 };
	struct termios modes;

	ioctl(pty->fd, TCGETS, state.modes);
	ioctl(pty->fd, TIOCGWINSZ, &state.size);
	if (tcgetattr(pty->fd, &modes) == 0) {
		cfmakeraw(&modes);
		tcsetattr(pty->fd, TCSANOW, &modes);
	}
	link_send(LINK_TERMINAL, pty->id, 1, &state, sizeof(state));
	pty->size = state.size;
	pty->reads = true;
}

static void check_size(struct link_channel *pty)
{
	struct terminal_state state = { 0 };

	if (ioctl(pty->fd, TIOCGWINSZ, &state.size) < 0 ||
	    memcmp(&state.size, &pty->size, sizeof(pty->size)) == 0)
		return;
	link_send(LINK_TERMINAL, pty->id, 0, &state, sizeof(state));
	pty->size = state.size;
}

/* A descriptor does not tell which way it is used: a FIFO may be open for both. Its number does. */
static enum link_kind kind_of(int32_t number, const struct stat *status)
{
	static const enum link_kind kinds[WALL_DESCRIPTOR_LIMIT] = {
		LINK_BYTES_IN,
		LINK_BYTES_OUT,
		LINK_BYTES_OUT,
		LINK_BYTES_IN,
		LINK_REPLIES,
		[WALL_TERMINAL] = LINK_PTY,
		[WALL_FROM_MONITOR] = LINK_MESSAGES_IN,
		[WALL_TO_MONITOR] = LINK_MESSAGES_OUT,
	};

	if (number < 0 || number >= WALL_DESCRIPTOR_LIMIT)
		return LINK_FILE;
	return S_ISCHR(status->st_mode) && status->st_rdev == NULL_DEVICE ? LINK_NULL : kinds[number];
}

static void send_file(uint32_t id, int fd)
{
	static char chunk[LINK_MAX_PAYLOAD];
	ssize_t count;

	for (off_t done = 0; done < (off_t)MAX_FILE && (count = pread(fd, chunk, sizeof(chunk), done)) > 0;
	     done += count)
		link_send(LINK_DATA, id, 0, chunk, (size_t)count);
}

/* After 2>&1, one channel keeps the order of the two streams. */
static struct link_channel *find_same_output(uint64_t group, const struct stat *status)
{
	struct stat other;

	FOR_EACH_CHANNEL (channel)
		if (channel->id && channel->group == group && channel->kind == LINK_BYTES_OUT &&
		    fstat(channel->fd, &other) == 0 && other.st_dev == status->st_dev &&
		    other.st_ino == status->st_ino)
			return channel;
	return NULL;
}

static void send_numbered(struct link_channel *socket, const struct link_packet *packet)
{
	struct stat status = { 0 };

	fstat(packet->fd, &status);

	enum link_kind kind = kind_of(packet->number, &status);
	struct link_channel *channel =
		kind == LINK_BYTES_OUT ? find_same_output(socket->group, &status) : NULL;
	uint32_t id = channel ? channel->id : open_channel(kind, socket->group);

	if (kind == LINK_FILE)
		send_file(id, packet->fd);
	if (channel || kind == LINK_FILE || kind == LINK_NULL)
		close(packet->fd);
	else
		channel = link_channel_add(id, kind, socket->group, packet->fd, true);
	if (channel && kind == LINK_PTY)
		start_terminal(channel);
	link_channel_send_packet(socket, packet, id);
	if (!channel)
		link_send(LINK_CLOSE, id, 0, NULL, 0);
}

/* Whoever gets the socket on the other side expects its first packets to be there. */
static uint32_t send_socket(int fd, uint64_t group)
{
	uint32_t id = open_channel(LINK_SOCKET, group);
	struct link_channel *socket = link_channel_add(id, LINK_SOCKET, group, fd, true);

	if (!socket)
		link_send(LINK_CLOSE, id, 0, NULL, 0);
	while (socket && link_channel_read(socket))
		;
	return id;
}

static void send_packet(struct link_channel *channel, struct link_packet *packet)
{
	struct link_channel *pty = link_channel_find(channel->id | LINK_AGENTS_BIT);
	uint64_t command = packet->message.command;

	/* This is the client's word that it has set the modes. */
	if (pty && !pty->reads)
		start_terminal(pty);
	if (packet->fd < 0) {
		link_channel_send_packet(channel, packet, 0);
	} else if (channel->kind == LINK_SOCKET) {
		send_numbered(channel, packet);
	} else {
		link_channel_send_packet(channel, packet, send_socket(packet->fd, command));
		link_send(LINK_HANDED, 0, 0, &command, sizeof(command));
	}
}

static void send_bytes(struct link_channel *channel, const char *bytes, size_t length)
{
	if (channel->kind == LINK_PTY)
		check_size(channel);
	link_channel_send_bytes(channel, bytes, length);
}

static ssize_t write_channel(struct link_channel *channel, const char *bytes, size_t length)
{
	return shared_stream_write(channel->fd, bytes, length);
}

/* Returns the master, for the launch's client; or -1. */
static int open_pty(const struct link_channel *launch)
{
	int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NOFOLLOW);
	int terminal = master < 0 || ioctl(master, TIOCSPTLCK, &(int){ 0 }) < 0
			       ? -1
			       : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_NONBLOCK);
	struct link_channel *pty = terminal < 0 ? NULL
						: link_channel_add(launch->id | LINK_AGENTS_BIT, LINK_PTY,
								   launch->group, terminal, true);

	if (pty) {
		pty->reads = false;
		return master;
	}
	if (master >= 0)
		close(master);
	return -1;
}

static bool hear(const struct link_frame *frame, struct link_channel *channel, const char *payload)
{
	int master = -1;

	if (frame->type != LINK_PACKET || frame->length != sizeof(struct init_message))
		return false;
	if (channel && frame->value && (channel->kind != LINK_SOCKET || channel->has_given_pty))
		return false;
	if (channel && frame->value) {
		channel->has_given_pty = true;
		master = open_pty(channel);
	}
	if (frame->value && master < 0)
		link_send(LINK_CLOSE, frame->channel | LINK_AGENTS_BIT, 0, NULL, 0);
	return !channel || link_channel_hold_packet(channel, payload, frame->length, master);
}

void host_link_begin(int stream)
{
	static const struct link_side side = {
		.hear = hear,
		.send_packet = send_packet,
		.send_bytes = send_bytes,
		.read = shared_stream_read,
		.write = write_channel,
	};

	last_id = 0;
	link_begin(stream, &side);
}

void host_link_add_session(int socket)
{
	uint64_t group = LINK_SESSION_GROUP | last_id;

	link_send(LINK_SPAWN, send_socket(socket, group), 0, NULL, 0);
	link_send(LINK_HANDED, 0, 0, &group, sizeof(group));
}

/* Returns whether there are any. */
static bool check_terminals(void)
{
	bool has_any = false;

	FOR_EACH_CHANNEL (channel)
		if (channel->id && channel->kind == LINK_PTY && channel->reads) {
			check_size(channel);
			has_any = true;
		}
	return has_any;
}

/* An `exec` sends one packet, which carries its session. Each is watched until then, so none holds us up. */
void host_link_serve(int listener)
{
	struct pollfd watched[1 + MAX_WAITING];
	size_t count = 1;

	for (bool is_up = true; is_up;) {
		watched[0] = (struct pollfd){ .fd = count < ARRAY_SIZE(watched) ? listener : -1,
					      .events = POLLIN };
		is_up = link_turn(watched, count, check_terminals() ? RESIZE_CHECK_MS : -1);
		for (size_t i = count; is_up && i-- > 1;) {
			int session;

			if (!watched[i].revents)
				continue;
			if (packet_receive(watched[i].fd, MSG_DONTWAIT, &(char){ 0 }, 1, &session) > 0 &&
			    session >= 0)
				host_link_add_session(session);
			close(watched[i].fd);
			watched[i] = watched[--count];
		}

		int connection = is_up && watched[0].revents ? accept(listener, NULL, NULL) : -1;

		if (connection >= 0)
			watched[count++] = (struct pollfd){ .fd = connection, .events = POLLIN };
	}
}
