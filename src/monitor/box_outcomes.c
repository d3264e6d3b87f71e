/* What is denied, connected or warned of while a box's command runs. */
#include "monitor/box.h"

#include "base/text.h"

void command_load_outcome(const struct box_command *command, struct outcome *outcome)
{
	struct error ignored;

	if (command->outcome < 0 ||
	    document_from_fd(command->outcome, "an outcome", &outcome_schema, outcome, &ignored) < 0)
		*outcome = (struct outcome){ 0 };
}

static void record(uint64_t number, void (*add)(struct outcome *outcome, const void *event),
		   const void *event)
{
	FOR_EACH_COMMAND (command) {
		struct outcome outcome = { 0 };

		if (command->stage == COMMAND_RESTING || (number && number != command->number))
			continue;
		command_load_outcome(command, &outcome);
		add(&outcome, event);

		int stored = document_to_fd(&outcome_schema, &outcome);

		if (stored >= 0) {
			fd_close(&command->outcome);
			command->outcome = stored;
		}
	}
}

static void add_denial(struct outcome *outcome, const void *denial)
{
	outcome_deny(outcome, *(const struct denial_count *)denial);
}

void commands_deny(uint64_t number, struct denial_count denial)
{
	record(number, add_denial, &denial);
}

static void add_connection(struct outcome *outcome, const void *event)
{
	const struct connection_count *connection = event;
	struct connection_count *total = outcome_connect(outcome, connection->inbound, connection->name,
							 connection->bytes_sent, connection->bytes_received);

	total->failure = connection->failure ?: total->failure;
}

void commands_connect(struct connection_count connection)
{
	record(0, add_connection, &connection);
}

static void add_use(struct outcome *outcome, const void *use)
{
	outcome_use_secret(outcome, *(const struct secret_count *)use);
}

void commands_use_secret(struct secret_count use)
{
	record(0, add_use, &use);
}

static void add_warning(struct outcome *outcome, const void *event)
{
	const struct warning *warning = event;

	outcome_warn(outcome, warning->kind, warning->text);
}

void commands_warn(uint64_t number, const char *kind, const char *text)
{
	record(number, add_warning, &(struct warning){ .kind = kind, .text = text });
}

uint64_t command_of_process(pid_t pid)
{
	char *limits;

	if (!is_box() || file_read(AT_FDCWD, text_format("/proc/%d/limits", pid), 4 * KIB, &limits, NULL) < 0)
		return 0;

	uint64_t number = command_of_limits(limits, COMMAND_MARK_ROW);

	return number == COMMAND_MARK_LOWERED ? 0 : number;
}
