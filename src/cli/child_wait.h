/* For `run` and `exec` without --detach. */
#pragma once

#include "runtime/runtime.h"

/* Passes signals and READY=1 on until the child exits, and returns its wait status. */
_must_check_ int child_wait(int signals, const struct child *child, const char *notify_socket,
			    struct error *err);
