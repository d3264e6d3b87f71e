/*
 * Which ranges of the host's ids are taken, by accounts and by containers under any state root.
 *
 * A range is first reserved by a lock, which ends with its holder. Once the container has a directory, it
 * gets a lease: a link to that directory, in one that is named after the range. The containers of a pod each
 * have one there. The container's directory names its lease before that is made, so none is ever lost.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* For trials whose result is thrown away. */
#define TRIAL_ID_RANGE 0x7FF80000U

/* Gives the first id of a free range. It stays ours while `reservation` is open. */
_must_check_ int id_range_reserve(uint32_t *first, int *reservation, struct error *err);
/* The range must be reserved, or be leased by a container that is alive afterwards. */
_must_check_ int id_range_lease(uint32_t first, int container, struct error *err);
/* Takes the container's directory, as the last does. Safe to repeat, and without a lease. */
_must_check_ int id_range_release(int container, struct error *err);
