/* The filters of a container whose wall has a kernel of its own. The workload's are loaded in that kernel. */
#pragma once

#include "linux/seccomp/filter.h"
#include "protocol/wall_messages.h"

struct wall_filters {
	struct filter inside[WALL_FILTERS];
	struct filters engine; /* for runsc, or virtiofsd */
	struct filters proxy;  /* also for QEMU */
};

/* The engine's filter wants a listener if the monitor is to drop the setuid bit of a chmod. */
_must_check_ int wall_filters_compile(const struct policy *policy, struct wall_filters *filters,
				      struct error *err);
