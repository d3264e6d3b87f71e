#include "monitor/monitor.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#include "base/document.h"
#include "linux/seccomp/filter.h"
#include "protocol/gateway_messages.h"
#include "protocol/report.h"
#include "sys/syscalls.h"

/* A few pages short of full: a write that does not fit may leave that much. */
#define NEARLY_FULL_BLOCKS 2
#define CONNECTIONS_LOGGED_IN_FULL 16

static void log_event(const struct watch *watch, const char *event, struct json *details)
{
	struct error ignored;

	if (audit_write(&watch->audit, event, details, &ignored) < 0)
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

static void deny(struct watch *watch, enum denial_kind kind, const char *name, const char *reason,
		 uint64_t count)
{
	const struct denial_count *total = outcome_deny(watch->outcome, kind, name, reason, count);

	if (crosses_power_of_ten(total->count - count, total->count))
		log_event(watch, "denial", denial_to_json(total));
}

void observe_syscall(struct watch *watch, int listener)
{
	struct seccomp_notif call = { 0 };

	/* It fails if the caller was killed or interrupted meanwhile. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
		return;

	/* The only answer there is: nothing here can let a call through. */
	struct denial denial = denial_describe(&call.data);
	struct seccomp_notif_resp answer = { .id = call.id,
					     .error = denial.code > 0 ? -denial.code : -EPERM };

	deny(watch, DENIAL_SYSCALL, denial.name, NULL, 1);
	/* Unanswered, the caller would wait for ever. ENOENT says that it has gone. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer) < 0 && errno != ENOENT)
		sys_pidfd_signal(watch->request->init_pidfd, SIGKILL);
}

void observe_gateway(struct watch *watch)
{
	struct gateway_event event;

	if (gateway_read_event(watch->gateway_events, &event) <= 0) {
		fd_close(&watch->gateway_events);
		return;
	}

	bool inbound = event.direction == GATEWAY_INBOUND;
	const char *host = strchr(event.host, ':') ? text_format("[%s]", event.host) : event.host;
	const char *name = inbound      ? text_format("%u", event.port)
			   : event.port ? text_format("%s:%u", host, event.port)
					: host;

	if (event.outcome == GATEWAY_DENIED) {
		deny(watch, DENIAL_HOST, name, gateway_reason_name(event.reason), 1);
		return;
	}

	const struct connection_count *total =
		outcome_connect(watch->outcome, inbound, name, event.sent, event.received);

	if (total->count <= CONNECTIONS_LOGGED_IN_FULL ||
	    crosses_power_of_ten(total->count - 1, total->count)) {
		struct json *details = connection_to_json(total);

		json_append(details, "address", json_string(event.address[0] ? event.address : NULL));
		json_append(details, "result", json_string(gateway_reason_name(event.reason)));
		log_event(watch, "connect", details);
	}
}

static void count_limit(struct watch *watch, enum cgroup_figure figure, const char *setting)
{
	uint64_t before = watch->outcome->figures[figure].value, now = watch->meter.figures[figure].value;

	if (now > before)
		deny(watch, DENIAL_LIMIT, setting, NULL, now - before);
}

static bool scratch_is_full(int scratch)
{
	struct statfs space;

	return scratch >= 0 && fstatfs(scratch, &space) == 0 &&
	       ((space.f_blocks > 0 && space.f_bavail < NEARLY_FULL_BLOCKS) ||
		(space.f_files > 0 && space.f_ffree == 0));
}

void observe_limits(struct watch *watch)
{
	cgroup_meter_read(&watch->meter);
	count_limit(watch, CGROUP_OOM_KILLS, "memory");
	count_limit(watch, CGROUP_PIDS_REFUSED, "pids");
	for (size_t i = 0; i < CGROUP_FIGURE_COUNT; i++)
		watch->outcome->figures[i] = watch->meter.figures[i];
	if (!outcome_met_limit(watch->outcome, "scratch") && scratch_is_full(watch->scratch))
		deny(watch, DENIAL_LIMIT, "scratch", NULL, 1);
}

void observe_time_limit(struct watch *watch, enum cut_short which)
{
	deny(watch, DENIAL_LIMIT, which == CUT_BY_TIMEOUT ? "timeout" : "cpu-time", NULL, 1);
}

void observe_exit(struct watch *watch)
{
	struct report report = { .outcome = watch->outcome, .wait_status = watch->wait_status };

	if (watch->audit.fd < 0)
		return;
	if (watch->started_us)
		report.execution_us = OCI_INT(watch->ended_us - watch->started_us);

	struct json *details = json_new(JSON_OBJECT);

	json_append(details, "report", report_to_json(&report));
	log_event(watch, "exit", details);
}
