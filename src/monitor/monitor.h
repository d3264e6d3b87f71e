/* Inside the supervisor's process. */
#pragma once

#include "runtime/audit.h"
#include "runtime/monitor_client.h"

struct watch {
	const struct supervisor_request *request;
	struct outcome *outcome;
	struct audit audit;
	struct cgroup_meter meter;
	int control;
	int caller;                   /* a pidfd, or -1 */
	int gateway_events, scratch;  /* -1 until they are sent */
	int64_t started_us, ended_us; /* 0 until then */
	int64_t next_sample_us;
	long processors;
	struct oci_int wait_status;
};

/* Returns when the container has ended, and says whether the caller has too. */
bool watch_container(struct watch *watch);

/* observe.c: each records what it saw in the outcome and the audit log. */
void observe_syscall(struct watch *watch, int listener);
void observe_gateway(struct watch *watch);
void observe_limits(struct watch *watch);
void observe_time_limit(struct watch *watch, enum cut_short which);
void observe_exit(struct watch *watch);
