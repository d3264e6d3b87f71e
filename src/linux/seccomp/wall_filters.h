/* The filters of a container under gVisor: the workload's are loaded in gVisor's kernel. */
#pragma once

#include "linux/seccomp/filter.h"
#include "protocol/wall_messages.h"

struct wall_filters {
	struct filter inside[WALL_FILTERS];
	struct filters engine, proxy;
};

/* The engine's filter wants a listener if the monitor is to drop the setuid bit of a chmod. */
_must_check_ int wall_filters_compile(const struct policy *policy, struct wall_filters *filters,
				      struct error *err);
