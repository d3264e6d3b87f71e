#pragma once

#include "command/command.h"

/* In the order of the help, ending with NULL. */
extern const struct command *const commands[];
