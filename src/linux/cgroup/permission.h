/* What an unprivileged caller in the cgroup `own` may do with `target`: 0, or a negative errno. */
#pragma once

#include "base/macro.h"
#include "policy/config/cgroup_location.h"

_must_check_ int permission_to_enter(const struct cgroup_directory *own,
				     const struct cgroup_directory *target);
/* Whether it may create `target`, if that is missing, and then enter it. */
_must_check_ int permission_to_make(const struct cgroup_directory *own,
				    const struct cgroup_directory *target);
