#pragma once

#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "protocol/init_messages.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

#define LAST_FD INT_MAX /* gVisor's close_range refuses more */

/* init_main.c */

/* Its kernel lacks TIOCGPTPEER and seccomp's flags, and lets nobody set RLIMIT_LOCKS. */
extern bool in_gvisor;

/* With the descriptors of a helper in place. Returns the exit status. */
int init_run(void);
/* Exits if the monitor has gone. */
void tell_monitor(struct init_message message);
/* `command` is our child, which has not been reaped. */
void signal_command(pid_t command, int signal);
uint64_t usage_cpu_us(const struct rusage *usage);

/* init_command.c */

struct command_line {
	const struct init_request *request;
	const char *path;
	char **argv, **envp;
};

/* Maps a request. False, with errno set, on failure. */
bool command_line_read(int fd, struct command_line *line);
void volunteer_for_oom_killer(void);
/* Starts the command of our request. Returns its pid, or -1 after telling the monitor why not. */
pid_t command_start(void);

/* init_box.c */

_Noreturn void box_serve(int signals);

/* init_copy.c: in place of execve. */

_Noreturn void copy_run(enum init_program program, char **argv);

/* init_file.c: also in place of execve. */

#define FILE_WALK_FDS 32

_Noreturn void file_run(char **argv);

/* init_entries.c: three of its operations. False, with errno set, on failure. */

bool entries_stat(char **argv);
bool entries_list(char **argv);
bool entries_watch(char **argv);

/* init_launch.c: in a new child of a box's init. */

_Noreturn void launch_command(uint64_t number, int launch);
/* Returns the terminal of a new pty, or -1. */
int pty_open(int *master);

/* init_processes.c: finds a command's processes by the mark that each inherits. */

/* In the command's first process. False, with errno set, on failure. */
bool processes_mark(uint64_t command);
/* 0 if it has no mark. */
uint64_t process_command(pid_t pid);
uint64_t processes_cpu_us(uint64_t command);
/* Whether it is sure that it has killed them all. `newest` is the last number that was given out. */
bool processes_kill(uint64_t command, uint64_t newest);
/* The command that writes most to files just now, or 0. */
uint64_t processes_find_writer(void);
