/* The process in the workload's network, and the only one that reads what the workload sends. */
#pragma once

#include "gateway/doors.h"

struct relay {
	host_rules rules;
	door_list doors;
	int dialer; /* -1 without rules */
	int events, init_pidfd;
};

_must_check_ int relay_open(const struct relay *given, struct error *err);
/* Returns once init, the supervisor or the dialer has gone. */
void relay_run(void);
