/* Denied calls and limits that were met. They go to the monitor on init's stream, as long as that has room.
 */
#include <errno.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "init/agent/vm.h"
#include "protocol/packets.h"

/* Well within the window, so that a flood of denials keeps nothing else waiting. */
#define MOST_UNACKNOWLEDGED (32 * sizeof(struct link_packet))

int vm_listener_socket = -1;
static int from_processes = -1;
static int listeners[MAX_LISTENERS];
static size_t listener_count;

static struct link_channel *monitors_stream(void)
{
	FOR_EACH_CHANNEL (channel)
		if (channel->id && channel->kind == LINK_MESSAGES_OUT)
			return channel;
	return NULL;
}

static void tell(struct init_message message)
{
	struct link_channel *stream = monitors_stream();

	if (stream)
		link_channel_send_packet(
			stream, &(struct link_packet){ .length = sizeof(message), .message = message }, 0);
}

void vm_events_begin(void)
{
	int ends[2];

	if (vm_home < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	from_processes = ends[0];
	vm_listener_socket = ends[1];
}

/* While the stream is busy, a denied call waits for its answer. */
size_t vm_events_watch(struct pollfd *watched)
{
	const struct link_channel *stream = monitors_stream();
	bool has_room = !stream || stream->sent - stream->acknowledged < MOST_UNACKNOWLEDGED;

	watched[0] = (struct pollfd){ .fd = from_processes, .events = POLLIN };
	for (size_t i = 0; i < listener_count; i++)
		watched[1 + i] = (struct pollfd){ .fd = has_room ? listeners[i] : -1, .events = POLLIN };
	return 1 + listener_count;
}

static void deny_call(int listener)
{
	struct seccomp_notif call = { 0 };
	char path[32];

	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;
	snprintf(path, sizeof(path), "proc/%u/limits", call.pid);

	uint64_t command = command_of_limits(vm_read(path), COMMAND_MARK_ROW);

	tell((struct init_message){ .type = INIT_DENIED,
				    .value = call.data.nr,
				    .command = command == COMMAND_MARK_LOWERED ? 0 : command });
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
	      &(struct seccomp_notif_resp){ .id = call.id, .error = -EPERM });
}

/* Once a listener is closed, the kernel answers its calls with ENOSYS. */
void vm_events_hear(const struct pollfd *watched, size_t count)
{
	int listener = -1;

	for (size_t i = count - 1; i-- > 0;)
		if (watched[1 + i].revents & POLLIN) {
			deny_call(listeners[i]);
		} else if (watched[1 + i].revents) {
			close(listeners[i]);
			listeners[i] = listeners[--listener_count];
		}
	if (watched[0].revents)
		packet_receive(from_processes, MSG_DONTWAIT, &(char){ 0 }, 1, &listener);
	if (listener >= 0 && listener_count < MAX_LISTENERS)
		listeners[listener_count++] = listener;
	else if (listener >= 0)
		close(listener);
}

void vm_events_tell_limits(void)
{
	static struct {
		const char *path, *key;
		uint64_t seen;
	} counters[] = {
		[INIT_LIMIT_MEMORY] = { "proc/vmstat", "\noom_kill " },
		[INIT_LIMIT_PIDS] = { "cgroup/workload/pids.events", "max " },
	};

	if (vm_home < 0)
		return;
	FOR_EACH_IN_ARRAY (counter, counters) {
		const char *line = strstr(vm_read(counter->path), counter->key);
		uint64_t now = line ? strtoull(line + strlen(counter->key), NULL, 10) : 0;

		if (now > counter->seen)
			tell((struct init_message){ .type = INIT_MET_LIMIT,
						    .value = (int32_t)(counter - counters),
						    .count = now - counter->seen });
		counter->seen = now;
	}
}
