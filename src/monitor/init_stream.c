/* The monitor's end of the stream to a sandbox's init, which a workload that may trace can take over. */
#include "monitor/monitor.h"

/* So that a flood cannot keep the loop from its deadline. */
#define MESSAGES_PER_TURN 16

void init_stream_send(enum init_message_type type, int value)
{
	struct init_message message = { .type = type, .value = value };
	int stream = monitor.fds[MONITOR_FD_TO_INIT];

	/* A signal is dropped if a paused init has thousands waiting. If init has gone, its pidfd says so. */
	if (stream >= 0 && write(stream, &message, sizeof(message)) < 0 && errno != EAGAIN && errno != EPIPE)
		monitor_raise(EVENT_FAILURE);
}

static void take_message(const struct init_message *message)
{
	struct outcome *outcome = &monitor.outcome;

	if (!init_message_is_valid(message)) {
		monitor_raise(EVENT_FAILURE);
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
