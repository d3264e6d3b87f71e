/* The life of each command in a box, from its start to its outcome. */
#include "monitor/box.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"

struct box_command box_commands[BOX_MAX_COMMANDS];

/* The latest jobs, so that `kill` also reaches what one has left running. */
static struct {
	uint32_t job;
	uint64_t number;
} recent_jobs[BOX_MAX_COMMANDS];

static uint64_t newest;

static struct box_command *with_number(uint64_t number)
{
	FOR_EACH_IN_ARRAY (command, box_commands)
		if (command->number == number)
			return command;
	return NULL;
}

static struct box_command *occupy(struct box_command *command, uint64_t number)
{
	if (command)
		*command = (struct box_command){ .number = number,
						 .client = NO_CLIENT,
						 .killer = NO_CLIENT,
						 .job_directory = -1,
						 .outcome = -1 };
	return command;
}

void command_tell_init(const struct box_command *command, enum init_message_type type, int value)
{
	init_stream_post((struct init_message){ .type = type, .value = value, .command = command->number },
			 -1);
}

struct box_command *command_of_interpreter(const char *name)
{
	FOR_EACH_COMMAND (command)
		if (text_equal(command->interpreter, name) && command->stage != COMMAND_KILLING)
			return command;
	return NULL;
}

static int resume(const struct box_command *command, const struct command_terms *terms, struct error *err)
{
	if (command->stage != COMMAND_RESTING)
		return fail(err, EALREADY, "the box's interpreter is still busy with an earlier cell");
	TRY(account_command(command->number, terms, err));
	if (terms->cpu_time_ms)
		command_tell_init(command, INIT_MEASURE, 0);
	return 1;
}

int command_take(const struct command_terms *terms, int launch, struct box_command **taken, struct error *err)
{
	*taken = command_of_interpreter(terms->interpreter);
	if (*taken)
		return resume(*taken, terms, err);

	struct box_command *command = with_number(0);

	if (!command)
		return fail(err, EAGAIN, "the box runs %d commands already", BOX_MAX_COMMANDS);
	TRY(account_command(++newest, terms, err));
	if (!init_stream_post((struct init_message){ .type = INIT_RUN, .command = newest }, launch))
		return monitor.phase == RUNNING && !task_has_exited(monitor.fds[MONITOR_FD_INIT])
			       ? fail(err, EAGAIN, "the box does not answer; wait, or stop it")
			       : fail(err, ESRCH, "the box has stopped");
	*taken = occupy(command, newest);
	disk_note_command();
	if (terms->interpreter)
		memcpy(command->interpreter, terms->interpreter, strlen(terms->interpreter));
	if (terms->job) {
		command->job = recent_jobs[terms->job % BOX_MAX_COMMANDS].job = terms->job;
		recent_jobs[terms->job % BOX_MAX_COMMANDS].number = newest;
	}
	return 0;
}

struct box_command *command_of_client(size_t client)
{
	FOR_EACH_COMMAND (command)
		if (command->client == (int)client)
			return command;
	return NULL;
}

static struct box_command *find_or_revive(uint64_t number)
{
	return with_number(number) ?: occupy(with_number(0), number);
}

struct box_command *command_of_job(uint32_t job)
{
	FOR_EACH_COMMAND (command)
		if (job && command->job == job)
			return command;
	return job && recent_jobs[job % BOX_MAX_COMMANDS].job == job
		       ? find_or_revive(recent_jobs[job % BOX_MAX_COMMANDS].number)
		       : NULL;
}

void command_kill(struct box_command *command)
{
	if (command->stage == COMMAND_KILLING)
		return;
	command->stage = COMMAND_KILLING;
	command->deadline_us = box_time_us() + INIT_ANSWER_TIMEOUT_US;
	command_tell_init(command, INIT_KILL, 0);
	box_update_freeze();
	box_check_soon();
}

void commands_kill_number(uint64_t number)
{
	struct box_command *command = number <= newest ? find_or_revive(number) : NULL;

	if (command)
		command_kill(command);
	else
		monitor_raise(EVENT_STOP);
}

void command_meet_limit(struct box_command *command, enum kill_reason reason)
{
	command->kill_reason = reason;
	account_command_limit(command->number, reason == KILLED_AT_TIMEOUT ? "timeout" : "cpu-time");
	if (!*command->interpreter) {
		command_kill(command);
		return;
	}
	command->stage = COMMAND_INTERRUPTED;
	command->deadline_us = box_time_us() + (int64_t)CELL_GRACE_MS * 1000;
	command_tell_init(command, INIT_SIGNAL, SIGINT);
}

static void deliver(struct box_command *command, const struct outcome *outcome)
{
	if (command->job_directory >= 0) {
		const char *text = document_print(document_encode(&outcome_schema, outcome), 0);

		output_flush(command->job);
		/* On a full disk the job is listed as ended, with no status. */
		(void)!file_replace(command->job_directory, JOB_OUTCOME, text, strlen(text), 0600);
		fd_close(&command->job_directory);
	}
	if (command->client != NO_CLIENT) {
		_cleanup_close_ int document = document_to_fd(&outcome_schema, outcome);

		client_post(command->client, MONITOR_REPORT, 0, document);
	}
	client_post(command->killer, MESSAGE_PROCEED, 0, -1);
}

static void conclude(struct box_command *command, int start_error, bool stays)
{
	struct outcome outcome = { 0 };

	account_limits();
	account_gateway_events();
	account_tls_proxy_events();
	if (disk_is_over_limit())
		commands_warn(
			command->number, "disk",
			"the box holds more than its \"disk\" limit, and a command that goes on writing is "
			"killed; delete files or snapshots");
	command_load_outcome(command, &outcome);
	/* These hold for every later command too. */
	FOR_EACH (warning, monitor.outcome.warnings)
		if (text_equal(warning->kind, "gateway-died") ||
		    text_equal(warning->kind, "tls-proxy-died") ||
		    text_equal(warning->kind, "denials-unreported"))
			outcome_warn(&outcome, warning->kind, warning->text);
	outcome.start_error = (uint32_t)start_error;
	outcome.kill_reason = command->kill_reason;
	outcome.wait_status = command->wait_status;
	outcome.execution_us = OCI_INT(box_time_us() - command->started_us);
	if (!*command->interpreter)
		outcome.cpu_us = OCI_UINT(command->cpu_us);
	if (command->stage != COMMAND_RESTING && command->started_us)
		account_command_exit(command->number, &outcome);
	deliver(command, &outcome);
	fd_close(&command->outcome);
	command->client = command->killer = NO_CLIENT;
	command->stage = COMMAND_RESTING;
	command->kill_reason = KILLED_NOT;
	command->has_cpu_before = false;
	if (!stays)
		command->number = 0;
	box_note_activity();
	box_update_freeze();
}

void command_finish(struct box_command *command, bool stays)
{
	if (!stays && !command->wait_status.set)
		command->wait_status = OCI_INT(SIGKILL);
	conclude(command, 0, stays);
}

void command_give_up(struct box_command *command)
{
	commands_warn(
		0, "box-restarted",
		text_format("not all processes of %s could be found to kill them, so the box starts anew: "
			    "its files stay, and its other processes are gone",
			    command->job ? text_format("job %u", command->job) : "a command"));
	monitor_raise(EVENT_STOP);
}

/* A resumed interpreter is measured first, so that a cell is not charged for those before it. */
static void take_measurement(struct box_command *command, uint64_t cpu_us)
{
	if (*command->interpreter && !command->has_cpu_before)
		command->cpu_before_us = cpu_us;
	command->has_cpu_before = true;
	command->cpu_us = cpu_us;
	if (command->stage == COMMAND_RUNNING && command->cpu_time_ms && cpu_us > command->cpu_before_us &&
	    (cpu_us - command->cpu_before_us) / 1000 >= command->cpu_time_ms)
		command_meet_limit(command, KILLED_AT_CPU_TIME);
}

void commands_hear(const struct init_message *message)
{
	struct box_command *command = message->command ? with_number(message->command) : NULL;

	if (message->type == INIT_PAUSED)
		box_confirm_freeze(message->value);
	else if (message->type == INIT_WRITER)
		disk_kill_writer(message->command);
	if (!command)
		return;
	switch (message->type) {
	case INIT_START_FAILED:
		conclude(command, message->value, false);
		break;
	case INIT_STOPPED:
		client_post(command->client, MONITOR_COMMAND_STOPPED, 0, -1);
		break;
	case INIT_MEASURED:
		take_measurement(command, message->cpu_us);
		break;
	case INIT_EXITED:
		command->wait_status = OCI_INT(message->value);
		command->cpu_us = MAX(command->cpu_us, message->cpu_us);
		if (command->stage == COMMAND_INTERRUPTED)
			command_kill(command);
		else if (command->stage != COMMAND_KILLING)
			command_finish(command, false);
		break;
	case INIT_KILLED:
		if (command->stage == COMMAND_KILLING && message->value)
			command_finish(command, false);
		else if (command->stage == COMMAND_KILLING)
			command_give_up(command);
		break;
	default:
		break;
	}
}

void commands_end_all(void)
{
	FOR_EACH_COMMAND (command) {
		if (command->stage != COMMAND_KILLING)
			commands_warn(
				command->number, "box-stopped",
				"the box stopped while the command ran; the next command starts it again");
		if (monitor.outcome.kill_reason == KILLED_WITH_MONITOR)
			command->kill_reason = KILLED_WITH_MONITOR;
		command_finish(command, false);
	}
}
