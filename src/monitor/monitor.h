/*
 * The monitor is the one process that owns a container with a time limit, an audit log, a gateway or a
 * report. It denies and kills, and chmod.c has the one call that it makes for a workload. If it dies, the
 * kernel answers the calls that it was told of with ENOSYS, so nothing becomes allowed.
 */
#pragma once

#include <linux/seccomp.h>

#include "linux/cgroup/usage.h"
#include "protocol/init_messages.h"
#include "protocol/monitor_messages.h"
#include "protocol/outcome.h"
#include "runtime/audit.h"
#include "runtime/state/state.h"
#include "sys/loop.h"
#include "sys/task.h"

/* How long a process that was told to end gets before it is killed again. */
#define KILL_AGAIN_MS 1000
/* Past this many, a new connection waits in the socket's backlog. */
#define MAX_CLIENTS 1024

enum phase {
	CREATED = 1 << 0,  /* nothing of the workload's has been started */
	RUNNING = 1 << 1,  /* the clocks run */
	KILLING = 1 << 2,  /* init has been killed, and has yet to exit */
	DRAINING = 1 << 3, /* init has exited; the gateway's last events and exit statuses may follow */
	CLOSING = 1 << 4,  /* the gateway has been told to stop sending */
	DONE = 1 << 5,
};

enum event {
	EVENT_START,        /* the runtime is releasing an engine's container */
	EVENT_RUN,          /* a client wants the sandbox's command to start */
	EVENT_DEADLINE,     /* the one timer has expired */
	EVENT_LIMIT,        /* "timeout" or "cpu-time" is used up */
	EVENT_COMMAND_EXIT, /* a sandbox's command has ended */
	EVENT_STOP,         /* a client asks for it, or the sandbox's owner has gone */
	EVENT_FAILURE,      /* the monitor cannot do its work */
	EVENT_INIT_EXIT,
	EVENT_DRAINED,
};

/* What a descriptor in the event loop is. */
enum source {
	SOURCE_SOCKET,
	SOURCE_CLIENT,
	SOURCE_INIT,
	SOURCE_INIT_STREAM,
	SOURCE_LISTENER,
	SOURCE_GATEWAY,
	SOURCE_GATEWAY_EVENTS,
	SOURCE_TLS_PROXY,
	SOURCE_TLS_PROXY_EVENTS,
	SOURCE_EXEC,
	SOURCE_WATCHDOG,
	SOURCE_CHMOD,
	SOURCE_OUTPUT,
	SOURCE_DISK,
	SOURCE_TERMINATE,
};

struct monitor {
	struct monitor_request request;
	struct state state;
	int fds[MONITOR_FD_COUNT];
	int gateway, gateway_events, tls_proxy, tls_proxy_events, scratch; /* -1 until they are sent */
	struct audit audit;
	struct cgroup_meter meter;
	long processors;

	enum phase phase;
	int64_t deadline;             /* for the event loop; 0 for none */
	int64_t started_us, ended_us; /* 0 until then */
	enum kill_reason wants_kill;  /* becomes the outcome's once a kill has worked */
	bool was_created;             /* `create` got to its end */
	bool command_stopped;
	struct outcome outcome;
};

extern struct monitor monitor;

/* phases.c: does what the table says for this phase, if it says anything. */
void monitor_raise(enum event event);
/* What is left of a limit, where 0 is none. */
int64_t time_left(uint64_t limit_ms, int64_t used_us);

/* init_stream.c: a sandbox's init. None of these waits. */
void init_stream_read(void);
void init_stream_send(enum init_message_type type, int value);
/* False if init has too many waiting, or has gone. `fd` is -1 for none. */
bool init_stream_post(struct init_message message, int fd);

/* clients.c: the socket and its connections. */
_must_check_ int clients_open(struct error *err);
void clients_accept(void);
void client_read(size_t index);
/* Takes whatever has been sent so far, on any connection. */
void clients_read_all(void);
/* Whether a parent is still connected that will tell us how its child ended. */
bool clients_owe_status(void);
/* To every client that sent MONITOR_WAIT. */
void clients_answer(enum monitor_message type, int fd);
/* To one client, unless its index is negative. One that does not read is cut off. */
void client_post(int index, int type, int value, int fd);
void client_fail(int index, const struct error *failure);
/* Takes a descriptor out of the event loop, and closes it. */
void monitor_forget(int *fd);

/* execs.c: the processes of `exec`, for the audit log. The functions take what exec_add returned. */
int exec_add(pid_t pid, int *pidfd); /* -1 if there is no room */
void exec_ended(int index, struct oci_int wait_status);
/* Its `exec` command has gone, so now only the kernel can say when and how it ends. */
void exec_follow(int index);
void exec_check(int index);
void execs_end_all(void);

/* account.c: each puts what it is told in the outcome and the audit log. */
/* INIT_DENIED or INIT_MET_LIMIT. */
void account_guests_denial(const struct init_message *message);
void account_add_listener(int *listener);
void account_syscall(int listener, uint32_t events);
void account_answer(int listener, uint64_t id, int result);
/* Takes those that are waiting. */
void account_gateway_events(void);
void account_tls_proxy_events(void);
void account_denial(struct denial_count denial);
void account_log(const char *event, struct json *details);
/* Whether the event that makes this total is logged: the first few, and then each power of ten. */
bool is_worth_logging(uint64_t total);
/* The gateway and tls-proxy leave by themselves only once this is false. */
bool workload_is_alive(void);
void account_usage(void);
/* The limits alone, which is all that a box's command reports. */
void account_limits(void);
/* For a box's command; with 0, for all that run. */
void account_command_limit(uint64_t number, const char *setting);
/* Unlike any other event, one that cannot be logged does not happen. */
_must_check_ int account_command(uint64_t number, const struct command_terms *terms, struct error *err);
void account_command_exit(uint64_t number, const struct outcome *outcome);
void account_kill(enum kill_reason reason);
void account_warning(const char *kind, const char *text);
void account_exec_exit(pid_t pid, struct oci_int wait_status);
void account_exit(void);

/* chmod.c: for a policy that drops the setuid bit. */
bool chmod_is_asked(const struct seccomp_notif *call);
/* Unless this fails, chmod_finish answers the call once its child has ended. */
_must_check_ int chmod_start(int listener, const struct seccomp_notif *call);
void chmod_finish(size_t index);
/* The capabilities that this takes. */
uint64_t chmod_capabilities(void);

/* watchdog.c: a second process, which kills the container if the monitor dies. */
_must_check_ int watchdog_start(struct error *err);
void watchdog_restart(void);
void watchdog_dismiss(void);
