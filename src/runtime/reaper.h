/* Process 1 of a sandbox: it reaps orphans, passes signals on, and reports what happens to the command. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Returns only in the new process, which goes on to run the command. Wait statuses go to `statuses`. */
_must_check_ int reaper_fork(int statuses, bool has_terminal, struct error *err);
