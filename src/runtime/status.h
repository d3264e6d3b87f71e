/* A container's status, as the OCI specification names it. */
#pragma once

#include "runtime/state/state.h"

/* Also if it is paused. */
bool container_awaits_start(const struct container *container);

/* Worked out from the process and the cgroup each time, never stored. */
_must_check_ int container_status(const struct container *container, enum status *status, struct error *err);

/* The document that hooks and the `state` command get. */
struct oci_state container_describe(const struct state *state, enum status status);
