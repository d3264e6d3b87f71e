/* `create`, and `run`, which is `create`, `start` and `delete` in one process. */

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/attachment.h"
#include "cli/child_wait.h"
#include "command/foreground.h"
#include "host/profile_files.h"
#include "policy/config/namespace_types.h"
#include "policy/isolation/walls.h"
#include "policy/plan.h"
#include "runtime/notify.h"

/* clang-format off */
#define CREATE_OPTIONS \
	{ "bundle", 'b', "DIR", "the bundle (default: the working directory)" }, \
	{ "config", 'f', "FILE", "the config, if not the bundle's config.json" }, \
	ATTACHMENT_OPTIONS, \
	{ "no-pivot", 0, NULL, "do without pivot_root, on a ramdisk; hardened profiles refuse it" }, \
	{ "no-new-keyring", 0, NULL, "keep the caller's session keyring" }, \
	{ "no-subreaper", 0, NULL, "leave orphaned processes to the caller" }
/* clang-format on */

static int read_request(const struct globals *globals, const struct arguments *arguments,
			struct create_request *request, struct error *err)
{
	const char *given = option_value(arguments, "bundle");
	struct oci_config *config = NEW(struct oci_config);
	struct profile *profile = NEW(struct profile);

	*request = (struct create_request){
		.what = {
			.state_root = globals->state_root,
			.id = arguments->operands.items[0],
			.config = config,
			.profile = profile,
			.cgroup_choice = globals->cgroup_choice,
			.caller.no_pivot = option_given(arguments, "no-pivot"),
		},
		.no_new_keyring = option_given(arguments, "no-new-keyring"),
	};
	if (notify_socket_from_environment())
		request->what.caller.service.notify_directory =
			text_format("%s/%s/" NOTIFY_DIRECTORY, globals->state_root, request->what.id);
	TRY(attachment_read(arguments, &request->what.caller.service.env, &request->attachment, err));

	const char *bundle = request->what.bundle = path_real(text_empty(given) ? "." : given);

	if (!bundle)
		return fail_errno(err, "cannot open the bundle %s", given ?: ".");
	TRY(profile_load(globals->profile, profile, err));
	if (wall_name_warning(profile))
		log_warning("%s", wall_name_warning(profile));
	return file_load(AT_FDCWD, path_absolute(bundle, option_value(arguments, "config") ?: "config.json"),
			 &oci_config_schema, config, err);
}

static int create_and_warn(const struct create_request *request, struct container *container,
			   struct child *init, struct helpers *helpers, struct error *err)
{
	TRY(container_create(request, container, init, helpers, err));
	if (container->state.cgroup.manager == CGROUP_DISABLED &&
	    request->what.cgroup_choice != CGROUP_CHOOSE_DISABLED &&
	    !config_namespace(request->what.config, NAMESPACE_PID))
		log_warning("with neither a cgroup nor a pid namespace, `kill` and `delete` reach only the "
			    "first process. Such configuration is strongly discouraged: add a pid namespace");
	return 0;
}

static int create(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	_cleanup_(helpers_close) struct helpers helpers = HELPERS_INIT;
	_cleanup_(child_close) struct child init = CHILD_INIT;
	struct create_request request;

	TRY(read_request(globals, arguments, &request, err));
	request.attachment.detach = true;
	return create_and_warn(&request, &container, &init, &helpers, err);
}

static int run(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	_cleanup_(helpers_close) struct helpers helpers = HELPERS_INIT;
	_cleanup_(child_close) struct child init = CHILD_INIT;
	_cleanup_close_ int signals = -1;
	struct create_request request;

	TRY(read_request(globals, arguments, &request, err));
	request.starts_at_once = true;
	if (!request.attachment.detach)
		TRY(foreground_take_signals(!option_given(arguments, "no-subreaper"), &signals, err));
	TRY(create_and_warn(&request, &container, &init, &helpers, err));
	if (request.attachment.detach)
		return init.notify >= 0
			       ? notify_await(&container, init.notify, notify_socket_from_environment(), err)
			       : 0;

	int status = child_wait(signals, &init, notify_socket_from_environment(), err);

	monitor_tell_exit(&init.monitor, MONITOR_INIT_EXITED, status);
	if (!option_given(arguments, "keep"))
		TRY(container_finish(&container, &helpers, err));
	return status < 0 ? status : task_exit_status(status);
}

const struct command command_create = {
	.name = "create",
	.operands = "ID",
	.options = (const struct option[]){ CREATE_OPTIONS, CGROUP_MANAGER_OPTION, { 0 } },
	.min_operands = 1,
	.max_operands = 1,
	.enters_container = true,
	.run = create,
};

static const struct option run_options[] = {
	CREATE_OPTIONS,
	CGROUP_MANAGER_OPTION,
	{ "detach", 'd', NULL, "return once it has started" },
	{ "keep", 0, NULL, "do not delete it when it exits" },
	{ 0 },
};

const struct command command_run = {
	.name = "run",
	.operands = "ID",
	.options = run_options,
	.min_operands = 1,
	.max_operands = 1,
	.enters_container = true,
	.run = run,
};
