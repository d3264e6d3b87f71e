/* The processes in one directory, for teardown. */
#pragma once

#include "base/error.h"
#include "policy/config/cgroup_location.h"

/* Kills every process below `fd`, which is `directory` opened, and waits a while for them to go. */
_must_check_ int processes_kill_and_wait(const struct cgroup *cgroup,
					 const struct cgroup_directory *directory, int fd,
					 int64_t deadline_ms, struct error *err);
