/* `pause` and `resume`. */
#include "command/command.h"
#include "runtime/runtime.h"

static int set_frozen(const struct globals *globals, const char *id, bool frozen, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;

	TRY(container_open(globals->state_root, id, CONTAINER_LOCK, &container, err));
	return container_pause(&container, frozen, err);
}

static int freeze(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	return set_frozen(globals, arguments->operands.items[0], true, err);
}

static int thaw(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	return set_frozen(globals, arguments->operands.items[0], false, err);
}

const struct command command_pause = {
	.name = "pause",
	.operands = "ID",
	.min_operands = 1,
	.max_operands = 1,
	.run = freeze,
};

const struct command command_resume = {
	.name = "resume",
	.operands = "ID",
	.min_operands = 1,
	.max_operands = 1,
	.run = thaw,
};
