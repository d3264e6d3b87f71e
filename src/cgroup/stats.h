#pragma once

#include "config/cgroup.h"
#include "libocispec/json.h"

/* The `data` of a "stats" event, in runc's shape. What the host does not measure is left out. */
struct json *cgroup_stats(const struct cgroup *cgroup);
