#include "command/command.h"
#include "runtime/runtime.h"

static int remove_container(const struct globals *globals, const struct arguments *arguments,
			    struct error *err)
{
	return container_delete(globals->state_root, arguments->operands.items[0],
				option_given(arguments, "force"), err);
}

const struct command command_delete = {
	.name = "delete",
	.operands = "ID",
	.options = (const struct option[]){ { "force", 'f', NULL, "kill it first, whatever state it is in" },
					    { 0 } },
	.min_operands = 1,
	.max_operands = 1,
	.run = remove_container,
};
