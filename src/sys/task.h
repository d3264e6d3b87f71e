/* Processes, held by pidfd so that a reused pid is never mistaken for them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * Ends each message about what an ordinary container keeps from the runtime. On cgroup v2, the top of a
 * private cgroup namespace holds the container's processes, so it has no controllers to hand down.
 */
#define NESTING_REMEDY \
	"run agentbox on the host, or start the outer container with --privileged --cgroupns=host"

struct task {
	pid_t pid;
	int pidfd;
};

#define TASK_INIT ((struct task){ .pidfd = -1 })

void task_close(struct task *task);

/* Like fork: the child sees pid 0. `cgroup_fd` is the v2 cgroup to be born in, or -1. */
_must_check_ int task_clone(uint64_t flags, int cgroup_fd, struct task *child, struct error *err);

/*
 * Like vfork, which saves copying our page tables: `run` shares our memory, and we wait until it calls execve
 * or returns an exit status.
 */
_must_check_ int task_spawn(int (*run)(void *argument), void *argument, struct task *child,
			    struct error *err);
/* The same, with more of clone's flags. */
_must_check_ int task_spawn_with(int (*run)(void *argument), void *argument, int flags, struct task *child,
				 struct error *err);
/* Migrates a new child off our processor, so that both run at once. Its affinity stays as it was. */
void task_move_to_other_cpu(pid_t pid);
/* Reaps a child. Returns its exit status, or 128 plus the signal that ended it. */
_must_check_ int task_wait(pid_t pid);
int task_exit_status(int wait_status);
/* Waits for a child to exit by itself, if there is one, and closes its pidfd. */
void task_reap(struct task *child);
/* The same, after SIGKILL. Both are safe if the child has been reaped already. */
void task_end(struct task *child);

bool task_has_exited(int pidfd);
/* In clock ticks since boot. */
_must_check_ int task_start_time(pid_t pid, uint64_t *start_time);
/* A pidfd for a process that was recorded earlier; -ESRCH if it has exited. */
_must_check_ int task_open(pid_t pid, uint64_t start_time);
/* The wait status of someone else's child, once they have reaped it. Needs Linux 6.15. */
_must_check_ int task_peek_status(int pidfd, int timeout_ms, int *wait_status);

/* The caller's own sets, as masks. Each returns a bare negative errno. */
_must_check_ int capabilities_set(uint64_t effective, uint64_t permitted, uint64_t inheritable);
_must_check_ int capabilities_permitted(uint64_t *permitted);

/* What a new program expects: no signal blocked, none ignored. */
void signals_reset(void);
/* A number, or a name with or without SIG in any case; -1 if it is neither. */
int signal_from_name(const char *name);

/* Closes every descriptor from `first` up, but for those in `keep`. */
_must_check_ int fds_close_except(int first, const int *keep, size_t keep_count);
/* Whether it came from our caller. Every descriptor that we open ourselves closes on exec. */
bool fd_is_inherited(int fd);
/* As fds_close_except from 3 up, but also keeps those of the first `count` that came from our caller. */
_must_check_ int fds_close_except_passed(int count, const int *keep, size_t keep_count);
/* Sets the limit on open files to that, or as near as the caller may. */
void fds_raise_limit(unsigned wanted);
