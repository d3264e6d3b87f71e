#include "command/command.h"
#include "runtime/runtime.h"

static int send_signal(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	const char *name = arguments->operands.count > 1 ? arguments->operands.items[1] : "TERM";
	int signal = signal_from_name(name);

	if (signal < 0)
		return fail(err, EINVAL, "unknown signal \"%s\"", name);
	TRY(container_open(globals->state_root, arguments->operands.items[0], CONTAINER_READ, &container,
			   err));
	return container_signal(&container, signal, option_given(arguments, "all"), err);
}

const struct command command_kill = {
	.name = "kill",
	.operands = "ID [SIGNAL]",
	.options = (const struct option[]){ { "all", 'a', NULL, "send it to every process" }, { 0 } },
	.min_operands = 1,
	.max_operands = 2,
	.run = send_signal,
};
