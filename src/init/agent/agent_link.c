/* The agent's side of the link: it makes a pipe, a socket, a pty or a file for each that the host has. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/agent/vm.h"

/* No file has it, so the agent is not among the tasks that RLIMIT_NPROC counts for the workload's user. */
#define UNUSED_UID 0xfffffffdU

/* Of new pipes and ptys, so that the workload can open /dev/stdout. A box's commands have the first
 * session's. */
static uid_t owner, first_owner;
static bool has_spawned;

/* ends[0] is ours. */
static bool make_ends(enum link_kind kind, int ends[2])
{
	int pipe_ends[2];

	switch (kind) {
	case LINK_BYTES_IN:
		if (pipe2(pipe_ends, O_CLOEXEC) < 0)
			return false;
		ends[0] = pipe_ends[1];
		ends[1] = pipe_ends[0];
		return true;
	case LINK_BYTES_OUT:
	case LINK_REPLIES:
		return pipe2(ends, O_CLOEXEC) == 0;
	case LINK_FILE:
	case LINK_NULL:
		ends[0] = kind == LINK_FILE ? memfd_create("request", MFD_CLOEXEC)
					    : open("/dev/null", O_RDWR | O_CLOEXEC);
		ends[1] = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
		return ends[1] >= 0;
	case LINK_PTY:
		ends[1] = pty_open(&ends[0]);
		return ends[1] >= 0;
	default:
		return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
	}
}

static void open_channel(const struct link_frame *frame, const char *payload)
{
	enum link_kind kind = frame->value;
	struct link_channel *channel = NULL;
	int ends[2] = { -1, -1 };
	uint64_t group;

	memcpy(&group, payload, sizeof(group));

	bool is_made = seteuid(owner) == 0 && make_ends(kind, ends);

	if (seteuid(0) < 0)
		_exit(1);
	if (is_made && kind != LINK_FILE && kind != LINK_NULL)
		fcntl(ends[0], F_SETFL, O_NONBLOCK);
	if (is_made)
		channel = link_channel_add(frame->channel, kind, group, ends[0], false);
	else if (ends[0] >= 0)
		close(ends[0]);
	if (channel)
		channel->given = ends[1];
	else if (is_made)
		close(ends[1]);
	if (!channel)
		link_send(LINK_CLOSE, frame->channel, 0, NULL, 0);
}

/* Without the descriptor that it was to carry, whoever reads it fails to start the command. */
static bool take_packet(const struct link_frame *frame, struct link_channel *channel, const char *payload)
{
	const struct link_channel *carried = link_channel_find(frame->value);
	struct wall_setup setup;

	if (carried && carried->kind == LINK_FILE && *(const int32_t *)(const void *)payload == WALL_SETUP &&
	    pread(carried->fd, &setup, sizeof(setup), 0) == sizeof(setup))
		owner = setup.maps_ids ? 0 : setup.uid;
	return link_channel_hold_packet(channel, payload, frame->length,
					carried ? fcntl(carried->given, F_DUPFD_CLOEXEC, 0) : -1);
}

static void close_given(uint64_t group)
{
	FOR_EACH_CHANNEL (channel)
		if (channel->id && channel->group == group && channel->given >= 0) {
			close(channel->given);
			channel->given = -1;
		}
}

static void set_terminal(const struct link_frame *frame, const struct link_channel *pty, const char *payload)
{
	struct terminal_state state;

	memcpy(&state, payload, sizeof(state));
	if (frame->value)
		ioctl(pty->fd, TCSETS, state.modes);
	ioctl(pty->fd, TIOCSWINSZ, &state.size);
	/* gVisor sends none, and tells only a pty's own session who its foreground is. To others it is
	 * harmless. */
	if (in_gvisor && !frame->value)
		kill(-1, SIGWINCH);
}

static void spawn(struct link_channel *session)
{
	first_owner = has_spawned ? first_owner : owner;
	has_spawned = true;
	owner = first_owner;
	session_begin(fcntl(session->given, F_DUPFD_CLOEXEC, 0));
}

static bool hear(const struct link_frame *frame, struct link_channel *channel, const char *payload)
{
	if (frame->type == LINK_OPEN)
		open_channel(frame, payload);
	else if (frame->type == LINK_HANDED)
		close_given(*(const uint64_t *)(const void *)payload);
	else if (channel && frame->type == LINK_PACKET)
		return take_packet(frame, channel, payload);
	else if (channel && frame->type == LINK_TERMINAL)
		set_terminal(frame, channel, payload);
	else if (channel && frame->type == LINK_SPAWN)
		spawn(channel);
	return true;
}

/* The one descriptor that goes out is the master of a box command's terminal. The host makes a pty for it. */
static void send_packet(struct link_channel *channel, struct link_packet *packet)
{
	uint32_t id = channel->id | LINK_AGENTS_BIT;
	bool is_master = packet->fd >= 0 && channel->kind == LINK_SOCKET && !link_channel_find(id) &&
			 fcntl(packet->fd, F_SETFL, O_NONBLOCK) == 0;

	if (channel->kind == LINK_MESSAGES_OUT && packet->message.type == INIT_EXITED)
		vm_events_tell_limits();
	if (packet->fd >= 0 && !is_master)
		close(packet->fd);
	is_master = is_master && link_channel_add(id, LINK_PTY, channel->group, packet->fd, false);
	ordering_send_packet(channel, packet, is_master ? id : 0);
}

static ssize_t write_channel(struct link_channel *channel, const char *bytes, size_t length)
{
	return in_gvisor && channel->kind == LINK_PTY ? gvisor_type(channel, bytes, length)
						      : write(channel->fd, bytes, length);
}

int agent_run(int stream)
{
	static const struct link_side side = { .hear = hear,
					       .send_packet = send_packet,
					       .send_bytes = ordering_send_bytes,
					       .read = read,
					       .write = write_channel };
	static struct pollfd watched[1 + MAX_SESSIONS + 1 + MAX_LISTENERS];
	struct signalfd_siginfo signal;
	sigset_t all;

	sigfillset(&all);

	int signals = sigprocmask(SIG_BLOCK, &all, NULL) < 0 ? -1 : signalfd(-1, &all, SFD_CLOEXEC);

	/* From here on each child is born in the workload's pid namespace, and the first is its process 1. */
	if (signals < 0 || setresuid(UNUSED_UID, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
	    unshare(CLONE_NEWPID) < 0) {
		perror("the agent cannot set itself up");
		return 1;
	}
	vm_events_begin();
	link_begin(stream, &side);
	for (;;) {
		size_t count = sessions_watch(watched + 1), events = vm_events_watch(watched + 1 + count);

		watched[0] = (struct pollfd){ .fd = signals, .events = POLLIN };
		if (!link_turn(watched, 1 + count + events, -1))
			return 1;
		vm_events_hear(watched + 1 + count, events);
		sessions_hear(watched + 1, count);
		if (watched[0].revents && read(signals, &signal, sizeof(signal)) > 0)
			sessions_reap();
		ordering_release();
	}
}
