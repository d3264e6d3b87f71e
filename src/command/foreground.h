/* Staying with a process: passing it signals, relaying its terminal and collecting its exit status. */
#pragma once

#include "runtime/runtime.h"

/*
 * Before the process exists, so that a signal during set-up reaches it
 * instead of leaving things half made.
 */
_must_check_ int foreground_begin(bool reap_orphans, int *signals, struct error *err);
/* Returns the wait status. */
_must_check_ int foreground_wait(int signals, struct child *child, const char *notify_socket,
				 struct error *err);
