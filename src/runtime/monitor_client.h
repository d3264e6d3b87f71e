/*
 * The one process beside a container that needs a clock, an audit trail or a report. It only watches and
 * kills: if it dies, the kernel answers the calls that it was told of with ENOSYS, so nothing becomes
 * allowed.
 */
#pragma once

#include "policy/policy.h"
#include "protocol/outcome.h"
#include "runtime/state/state.h"
#include "sys/channel.h"
#include "sys/task.h"

struct supervisor_request {
	const struct container *container;
	const struct monitor_policy *supervision;
	int init_pidfd;
	bool attended; /* the caller stays, and will send MESSAGE_EXITED */
	/* If set, the container dies with the caller, and this is then called to remove it. */
	void (*abandon)(const struct container *container);
};

/* `outcome` stays shared with the supervisor, and is complete once that has exited. */
_must_check_ int supervisor_start(const struct supervisor_request *request, struct task *supervisor,
				  struct outcome **outcome, struct error *err);

/* MESSAGE_PROCEED starts the clock; sys/channel.h has the others. */
_must_check_ int supervisor_tell(const struct container *container, enum message_type type, int value, int fd,
				 struct error *err);
bool supervisor_answers(const struct container *container);
/* For teardown, once init has exited: gives it time to write its last event, and then ends it. */
_must_check_ int supervisor_await(const struct state *state, struct error *err);
