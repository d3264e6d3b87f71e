#pragma once

#include "runtime/state/state.h"

/* Worked out from the process and the cgroup each time, never stored. */
_must_check_ int container_status(const struct container *container, enum status *status, struct error *err);

/* The document that hooks and the `state` command get. */
struct oci_state container_describe(const struct state *state, enum status status);
