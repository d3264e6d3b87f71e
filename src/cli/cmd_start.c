#include "cli/attachment.h"
#include "runtime/notify.h"

static int start(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	const char *manager = notify_socket_from_environment();
	_cleanup_close_ int notify = -1;

	TRY(container_open(globals->state_root, arguments->operands.items[0], CONTAINER_LOCK, &container,
			   err));
	if (manager)
		TRY(notify_listen(&container, &notify, err));
	TRY(container_start(&container, err));
	return notify >= 0 ? notify_await(&container, notify, manager, err) : 0;
}

const struct command command_start = {
	.name = "start",
	.operands = "ID",
	.min_operands = 1,
	.max_operands = 1,
	.run = start,
};
