/* The monitor's work for a box: many commands, each with clocks and an outcome of its own. */
#pragma once

#include "monitor/monitor.h"

#define NO_CLIENT (-1)
/* Init has a second to find the processes. It may have to wait for the processor behind them. */
#define INIT_ANSWER_TIMEOUT_US 5000000

bool is_box(void);

/* box_requests.c: what a box's clients ask for. `client` is an index of clients.c. */
void box_client_open(size_t client);
void box_client_close(size_t client);
_must_check_ int box_serve(size_t client, struct message *message, struct error *err);
/* Starts the commands that came while the box was held. */
void box_take_deferred(void);

/* box_clocks.c */
/* Does whatever is due, and sets the monitor's deadline. */
void box_check_clocks(void);
void box_check_soon(void);
/* Restarts the count towards the idle limit. */
void box_note_activity(void);

/* box_pause.c */
/* A clock that stands still while the box is frozen. */
int64_t box_time_us(void);
bool box_is_paused(void);
bool box_is_held(void);
bool box_is_frozen(void);
/* Both answer the client once it is so. */
void box_pause(size_t client, bool wanted);
void box_hold(size_t client);
void box_release(size_t client);
/* Freezes or thaws, as the pause, the holds and the kills in progress require. */
void box_update_freeze(void);
/* Init's answer, where there is no cgroup to freeze. */
void box_confirm_freeze(bool frozen);

/* box_commands.c */

enum command_stage {
	COMMAND_RESTING, /* an interpreter between cells */
	COMMAND_RUNNING,
	COMMAND_INTERRUPTED, /* a cell that has met a limit, and may still end by itself */
	COMMAND_KILLING,
};

#define LONGEST_INTERPRETER_NAME 31

struct box_command {
	uint64_t number; /* 0 for a free slot */
	enum command_stage stage;
	int client, killer; /* who waits for its report, and for its kill */
	char interpreter[LONGEST_INTERPRETER_NAME + 1];
	uint32_t job;
	int job_directory;
	uint64_t timeout_ms, cpu_time_ms;
	int64_t started_us, deadline_us; /* in box_time_us; the deadline is that of the last two stages */
	uint64_t cpu_us, cpu_before_us;  /* an interpreter's earlier cells are in both */
	bool has_cpu_before;
	enum kill_reason kill_reason;
	struct oci_int wait_status;
	int outcome; /* a file in memory once there is something to say, since the arena lasts only a turn */
};

extern struct box_command box_commands[BOX_MAX_COMMANDS];

#define FOR_EACH_COMMAND(command)                 \
	FOR_EACH_IN_ARRAY (command, box_commands) \
		if (command->number)

/* Has init start it. Returns 1 instead if it is an interpreter that is running already. */
_must_check_ int command_take(const struct command_terms *terms, int launch, struct box_command **taken,
			      struct error *err);
struct box_command *command_of_interpreter(const char *name);
struct box_command *command_of_client(size_t client);
/* Also for a job that has ended, which may have left processes. NULL if there is nothing to kill. */
struct box_command *command_of_job(uint32_t job);
void command_tell_init(const struct box_command *command, enum init_message_type type, int value);
void command_kill(struct box_command *command);
/* Also for one that has ended. */
void commands_kill_number(uint64_t number);
void command_meet_limit(struct box_command *command, enum kill_reason reason);
/* Sends or stores its outcome. An interpreter that `stays` then rests. */
void command_finish(struct box_command *command, bool stays);
/* Ends the box, since nothing else can end that command's processes. */
void command_give_up(struct box_command *command);
void commands_hear(const struct init_message *message);
void commands_end_all(void);

/* box_outcomes.c: each goes to the command with that number, or with 0 to all that run. */
void command_load_outcome(const struct box_command *command, struct outcome *outcome);
void commands_deny(uint64_t number, struct denial_count denial);
void commands_connect(struct connection_count connection);
void commands_use_secret(struct secret_count use);
void commands_warn(uint64_t number, const char *kind, const char *text);
/* The number of the command that a process of the host's belongs to, or 0. */
uint64_t command_of_process(pid_t pid);

/* box_output.c: pipes that are read to their end, so that no process in the box dies of SIGPIPE. */
/* Takes both descriptors. With a `file` of -1 the bytes are dropped. */
void output_add(int pipe, int file, uint32_t job, uint64_t keep);
void output_read(size_t index);
/* Each is read only so far between two of these calls, since the monitor works outside the box's cgroup. */
void outputs_renew(void);
/* Takes what a job's pipe holds now. */
void output_flush(uint32_t job);

/* box_disk.c: the "disk" setting. */
void disk_check(void);
void disk_finish_measuring(void);
void disk_stop_measuring(void);
void disk_kill_writer(uint64_t number);
void disk_note_command(void);
bool disk_is_over_limit(void);
