/* What a new directory needs from its ancestors: v2's controllers, and v1's cpuset. */
#pragma once

#include "base/error.h"
#include "policy/config/cgroup_location.h"

/* The closest directory that exists now: `path` or an ancestor. */
const char *nearest_existing(const struct cgroup_directory *directory);

/* The v2 controllers that the directory would have once made, as a list of words. */
const char *controllers_obtainable(const struct cgroup_directory *directory);
/* Enables every controller that the ancestors allow. A limit without its controller fails when written. */
void controllers_enable(const struct cgroup_directory *directory);

/* A v1 cpuset starts with no CPU and no memory node, and takes no process until it has both. */
_must_check_ int cpuset_inherit(const struct cgroup_directory *directory, struct error *err);
