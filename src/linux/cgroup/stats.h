/* A cgroup's statistics, for `events`. */
#pragma once

#include "libocispec/json.h"
#include "policy/config/cgroup_location.h"

/* The `data` of a "stats" event, in runc's shape. What the host does not measure is left out. */
struct json *cgroup_stats(const struct cgroup *cgroup);
