/* What an unprivileged caller, now in `own`, may do. Each returns a bare negative errno. */
#pragma once

#include "base/macro.h"
#include "policy/config/cgroup_location.h"

_must_check_ int permission_to_enter(const struct cgroup_directory *own,
				     const struct cgroup_directory *target);
/* To make it if need be, and to enter it. */
_must_check_ int permission_to_make(const struct cgroup_directory *own,
				    const struct cgroup_directory *target);
