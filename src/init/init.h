#pragma once

#include "protocol/init_messages.h"

/* Exits if the monitor has gone. */
void tell_monitor(struct init_message message);

/* Starts the command of our request. Returns its pid, or -1 after telling the monitor why not. */
pid_t command_start(void);
