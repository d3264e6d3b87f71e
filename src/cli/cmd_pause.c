/* `pause` and `resume`. */
#include "command/command.h"
#include "runtime/status.h"

static int set_frozen(const struct globals *globals, const char *id, bool frozen, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	enum status status;

	TRY(container_open(globals->state_root, id, CONTAINER_LOCK, &container, err));
	TRY(container_status(&container, &status, err));
	if (frozen && status != STATUS_RUNNING && status != STATUS_CREATED)
		return fail(err, ESRCH, "container not running: it is %s", status_names[status]);
	if (!frozen && status != STATUS_PAUSED)
		return fail(err, EINVAL, "container not paused");
	return cgroup_freeze(&container.state.cgroup, frozen, err);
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
	.summary = "Freeze all of a container's processes",
	.min_operands = 1,
	.max_operands = 1,
	.run = freeze,
};

const struct command command_resume = {
	.name = "resume",
	.operands = "ID",
	.summary = "Thaw a paused container",
	.min_operands = 1,
	.max_operands = 1,
	.run = thaw,
};
