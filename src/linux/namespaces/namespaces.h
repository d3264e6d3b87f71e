/* Making and joining namespaces. */
#pragma once

#include <sys/types.h>

#include "policy/plan.h"
#include "sys/file.h"

/* Those that the first clone can make. The rest wait for the id maps, the cgroup or a join. */
int namespaces_clone_flags(const struct namespace_plan *plan);
/* A process cannot change its own pid namespace, only its children's. */
bool namespaces_need_second_fork(const struct namespace_plan *plan);

/* Makes those that need neither the id maps nor the cgroup, and takes them off the plan. */
_must_check_ int namespaces_make_early(struct namespace_plan *plan, struct error *err);
/* In the cloned process. Asks for id maps over `channel`, and leaves the process non-dumpable. */
_must_check_ int namespaces_enter(const struct namespace_plan *plan, int channel, struct error *err);

_must_check_ int host_names_set(const struct oci_config *config, struct error *err);
/* Groups in their values are taken to be among `ids`. */
_must_check_ int sysctls_set(oci_pairs sysctls, const struct private_ids *ids, struct error *err);

/* Whether `fd` is the namespace that the caller is in. */
bool namespace_is_current(int fd, enum namespace_index index);
