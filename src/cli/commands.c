#include "cli/commands.h"

/* One row for each `const struct command command_NAME`. */
/* clang-format off */
#define COMMANDS(row) \
	row(sandbox) \
	row(run) \
	row(create) \
	row(start) \
	row(exec) \
	row(kill) \
	row(delete) \
	row(pause) \
	row(resume) \
	row(update) \
	row(state) \
	row(list) \
	row(ps) \
	row(events) \
	row(spec) \
	row(features) \
	row(explain) \
	row(profile) \
	row(install) \
	row(doctor)

#define DECLARE(name) extern const struct command command_##name;
#define ADDRESS(name) &command_##name,

COMMANDS(DECLARE)

const struct command *const commands[] = { COMMANDS(ADDRESS) NULL };
/* clang-format on */
