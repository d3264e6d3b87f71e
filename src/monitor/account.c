/* Denials, connections, usage and warnings: into the outcome, and into the audit log. */
#include "monitor/box.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#include "base/document.h"
#include "linux/seccomp/bpf.h"
#include "protocol/gateway_messages.h"
#include "protocol/report.h"

/* A few pages short of full: a write that does not fit may leave that much. */
#define NEARLY_FULL_BLOCKS 2
#define LOGGED_IN_FULL 16
/* One for init and for each `exec`. Past this many, denials are still denied, but go unreported. */
#define MAX_LISTENERS 512
/* So that a flood cannot keep the loop from its deadline. */
#define BACKLOG_EVENTS 64

static size_t listener_count;

void account_log(const char *event, struct json *details)
{
	struct error ignored;

	if (audit_write(&monitor.audit, event, details, &ignored) < 0)
		return; /* there is nobody to tell, and the clocks must go on */
}

/* The first, the tenth, the hundredth and so on: a workload cannot flood the log. */
static bool crosses_power_of_ten(uint64_t before, uint64_t after)
{
	uint64_t power = 1;

	while (power <= before && power <= UINT64_MAX / 10)
		power *= 10;
	return after >= power;
}

bool is_worth_logging(uint64_t total)
{
	return total <= LOGGED_IN_FULL || crosses_power_of_ten(total - 1, total);
}

bool workload_is_alive(void)
{
	return (monitor.phase & (CREATED | RUNNING)) && !task_has_exited(monitor.fds[MONITOR_FD_INIT]);
}

/* `command` is the number of the box's command that it was, or 0 if that is not known. */
static void deny_command(uint64_t command, struct denial_count denial)
{
	const struct denial_count *total = outcome_deny(&monitor.outcome, denial);
	uint64_t count = denial.count;

	if (crosses_power_of_ten(total->count - count, total->count))
		account_log("denial", denial_to_json(total));
	commands_deny(command, denial);
}

void account_denial(struct denial_count denial)
{
	deny_command(0, denial);
}

void account_command_limit(uint64_t number, const char *setting)
{
	deny_command(number, (struct denial_count){ .kind = DENIAL_LIMIT, .name = setting, .count = 1 });
}

void account_guests_denial(const struct init_message *message)
{
	const struct seccomp_data call = { .nr = message->value, .arch = NATIVE_AUDIT_ARCH };

	if (message->type == INIT_DENIED)
		deny_command(message->command, (struct denial_count){ .kind = DENIAL_SYSCALL,
								      .name = denial_describe(&call).name,
								      .count = 1 });
	else
		account_denial((struct denial_count){ .kind = DENIAL_LIMIT,
						      .name = message->value == INIT_LIMIT_MEMORY ? "memory"
												  : "pids",
						      .count = message->count });
}

void account_add_listener(int *listener)
{
	/* Once a listener is closed, the kernel answers its calls with ENOSYS. */
	if (listener_count < MAX_LISTENERS && *listener >= 0 &&
	    loop_add(*listener, EPOLLIN,
		     (struct watch){ .kind = SOURCE_LISTENER, .serial = (uint32_t)*listener }) == 0) {
		listener_count++;
		*listener = -1;
	}
}

/* An answer is only a result: nothing here can let a call through. */
void account_answer(int listener, uint64_t id, int result)
{
	struct seccomp_notif_resp answer = { .id = id, .error = result };

	/* Unanswered, the caller would wait for ever. ENOENT says that it has gone. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) < 0 && errno != ENOENT)
		monitor_raise(EVENT_FAILURE);
}

void account_syscall(int listener, uint32_t events)
{
	struct seccomp_notif call = { 0 };

	/* A hang-up: every process under that filter has gone. */
	if (!(events & EPOLLIN)) {
		monitor_forget(&listener);
		listener_count--;
		return;
	}
	/* It fails if the caller was killed or interrupted meanwhile. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;

	if (monitor.request.policy.drops_setuid && chmod_is_asked(&call)) {
		int result = chmod_start(listener, &call);

		if (result < 0)
			account_answer(listener, call.id, result);
		return;
	}

	struct denial denial = denial_describe(&call.data);

	deny_command(command_of_process((pid_t)call.pid),
		     (struct denial_count){ .kind = DENIAL_SYSCALL, .name = denial.name, .count = 1 });
	account_answer(listener, call.id, denial.code > 0 ? -denial.code : -EPERM);
}

static void account_gateway_event(void)
{
	struct gateway_event event;

	if (gateway_read_event(monitor.gateway_events, &event) <= 0) {
		if (workload_is_alive())
			account_warning("gateway-died", "the gateway died, and from then on nothing passed "
							"through \"allow-hosts\" or \"inbound\"");
		/* The gateway leaves at once when we close this. */
		monitor_forget(&monitor.gateway_events);
		return;
	}

	bool inbound = event.direction == GATEWAY_INBOUND;
	const char *host = strchr(event.host, ':') ? text_format("[%s]", event.host) : event.host;
	const char *name = inbound      ? text_format("%u", event.port)
			   : event.port ? text_format("%s:%u", host, event.port)
					: host;

	if (event.outcome == GATEWAY_DENIED) {
		account_denial((struct denial_count){
			.kind = DENIAL_HOST,
			.name = name,
			.reason = gateway_reason_name(event.reason),
			.address = event.reason == GATEWAY_PRIVATE_ADDRESS ? event.address : NULL,
			.count = 1 });
		return;
	}

	struct connection_count *total =
		outcome_connect(&monitor.outcome, inbound, name, event.sent, event.received);
	const char *failure = event.reason == GATEWAY_OK ? NULL : gateway_reason_name(event.reason);

	total->failure = failure ?: total->failure;
	commands_connect((struct connection_count){ .inbound = inbound,
						    .name = name,
						    .bytes_sent = event.sent,
						    .bytes_received = event.received,
						    .failure = failure });
	if (event.reason == GATEWAY_CUT_SHORT)
		account_warning("unsent",
				text_format("not all that was sent %s %s had left when the gateway closed",
					    inbound ? "from port" : "to", name));
	if (is_worth_logging(total->count)) {
		struct json *details = connection_to_json(total);

		json_append(details, "address", json_string(event.address[0] ? event.address : NULL));
		json_append(details, "result", json_string(gateway_reason_name(event.reason)));
		account_log("connect", details);
	}
}

void account_gateway_events(void)
{
	for (int left = BACKLOG_EVENTS;
	     left > 0 && monitor.gateway_events >= 0 && fd_wait(monitor.gateway_events, POLLIN, 0) > 0;
	     left--)
		account_gateway_event();
}

/* `seen` is the count at the last reading. */
static void count_limit(enum cgroup_figure figure, const char *setting, uint64_t *seen)
{
	cgroup_meter_read_figure(&monitor.meter, figure);

	uint64_t now = monitor.meter.figures[figure].value;

	if (now > *seen)
		account_denial(
			(struct denial_count){ .kind = DENIAL_LIMIT, .name = setting, .count = now - *seen });
	*seen = now;
}

static bool scratch_is_full(int scratch)
{
	struct statfs space;

	return scratch >= 0 && fstatfs(scratch, &space) == 0 &&
	       ((space.f_blocks > 0 && space.f_bavail < NEARLY_FULL_BLOCKS) ||
		(space.f_files > 0 && space.f_ffree == 0));
}

void account_limits(void)
{
	static uint64_t oom_kills, refused_forks;

	count_limit(CGROUP_OOM_KILLS, "memory", &oom_kills);
	count_limit(CGROUP_PIDS_REFUSED, "pids", &refused_forks);
	if (!outcome_met_limit(&monitor.outcome, "scratch") && scratch_is_full(monitor.scratch))
		account_denial((struct denial_count){ .kind = DENIAL_LIMIT, .name = "scratch", .count = 1 });
}

void account_usage(void)
{
	const struct oci_uint *figures = monitor.meter.figures;
	struct outcome *outcome = &monitor.outcome;

	cgroup_meter_read(&monitor.meter);
	if (figures[CGROUP_CPU_USEC].set)
		outcome->cpu_us = figures[CGROUP_CPU_USEC];
	outcome->memory_peak = figures[CGROUP_MEMORY_PEAK];
	outcome->pids_peak = figures[CGROUP_PIDS_PEAK];
	outcome->io_bytes = figures[CGROUP_IO_BYTES];
	account_limits();
}

void account_kill(enum kill_reason reason)
{
	if (monitor.outcome.kill_reason == reason)
		return;
	monitor.outcome.kill_reason = reason;
	if (reason == KILLED_AT_TIMEOUT || reason == KILLED_AT_CPU_TIME)
		account_denial(
			(struct denial_count){ .kind = DENIAL_LIMIT,
					       .name = reason == KILLED_AT_TIMEOUT ? "timeout" : "cpu-time",
					       .count = 1 });
}

void account_warning(const char *kind, const char *text)
{
	const struct warning *added = outcome_warn(&monitor.outcome, kind, text);

	if (added)
		account_log("warning", warning_to_json(added));
	commands_warn(0, kind, text);
}

void account_exec_exit(pid_t pid, struct oci_int wait_status)
{
	struct json *details = json_new(JSON_OBJECT);

	json_append(details, "pid", json_int(pid));
	json_append(details, "exit_code",
		    wait_status.set ? json_int(task_exit_status((int)wait_status.value))
				    : json_new(JSON_NULL));
	account_log("exec-exit", details);
}

static void log_report(const char *event, struct json *details, const struct outcome *outcome)
{
	if (monitor.audit.fd < 0)
		return;
	json_append(details, "report", report_to_json(&(struct report){ .outcome = *outcome }));
	account_log(event, details);
}

int account_command(uint64_t number, const struct command_terms *terms, struct error *err)
{
	struct json *details = json_new(JSON_OBJECT);

	json_append(details, "command", json_uint(number));
	if (terms->interpreter)
		json_append(details, "language", json_string(terms->interpreter));
	else
		json_append(details, "args", audit_arguments(terms->args));
	return audit_write(&monitor.audit, "command", details, err);
}

void account_command_exit(uint64_t number, const struct outcome *outcome)
{
	struct json *details = json_new(JSON_OBJECT);

	json_append(details, "command", json_uint(number));
	log_report("command-exit", details, outcome);
}

void account_exit(void)
{
	log_report("exit", json_new(JSON_OBJECT), &monitor.outcome);
}
