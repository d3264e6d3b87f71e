/* The monitor's end of the stream to a sandbox's init, which a workload that may trace can take over. */
#include "monitor/box.h"

#include "sys/unix.h"

/* So that a flood cannot keep the loop from its deadline. */
#define MESSAGES_PER_TURN 16

bool init_stream_post(struct init_message message, int fd)
{
	int stream = monitor.fds[MONITOR_FD_TO_INIT];
	int result = stream < 0 ? -EPIPE : socket_send(stream, &message, sizeof(message), fd);

	/* If init has gone, its pidfd says so. */
	if (result < 0 && result != -EAGAIN && result != -ETOOMANYREFS && !channel_was_closed(result))
		monitor_raise(EVENT_FAILURE);
	return result == 0;
}

/* A signal is dropped if a paused init has thousands waiting. */
void init_stream_send(enum init_message_type type, int value)
{
	init_stream_post((struct init_message){ .type = type, .value = value }, -1);
}

static void take_message(const struct init_message *message)
{
	struct outcome *outcome = &monitor.outcome;
	bool is_denial = message->type == INIT_DENIED || message->type == INIT_MET_LIMIT;

	if (!init_message_is_valid(message) || (!is_box() && !is_denial && message->type > INIT_EXITED)) {
		monitor_raise(EVENT_FAILURE);
	} else if (is_denial) {
		account_guests_denial(message);
	} else if (is_box()) {
		commands_hear(message);
	} else if (message->type == INIT_STOPPED) {
		monitor.command_stopped = true;
		clients_answer(MONITOR_COMMAND_STOPPED, -1);
	} else if (message->type == INIT_EXEC_FAILED) {
		outcome->exec_error = (uint32_t)message->value;
	} else if (message->type == INIT_START_FAILED) {
		outcome->start_error = (uint32_t)message->value;
		monitor_raise(EVENT_COMMAND_EXIT);
	} else {
		outcome->wait_status = OCI_INT(message->value);
		outcome->cpu_us = OCI_UINT(message->cpu_us); /* the cgroup's count replaces it */
		monitor_raise(EVENT_COMMAND_EXIT);
	}
}

void init_stream_read(void)
{
	int *stream = &monitor.fds[MONITOR_FD_FROM_INIT];

	for (int left = MESSAGES_PER_TURN; left > 0 && *stream >= 0; left--) {
		struct init_message message = { 0 };
		ssize_t count = read(*stream, &message, sizeof(message));

		if (count == sizeof(message))
			take_message(&message);
		else if (count == 0)
			monitor_raise(EVENT_STOP); /* init is exiting, or can no longer tell us anything */
		else if (count > 0 || errno != EAGAIN)
			monitor_raise(EVENT_FAILURE);
		if (count != sizeof(message))
			return;
	}
}
