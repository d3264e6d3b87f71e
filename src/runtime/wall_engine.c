/* Starts a wall's engine, as a child of the container's first process. */
#include "runtime/child_wall.h"

#include <limits.h>

#include "base/list.h"
#include "linux/walls/runsc.h"
#include "policy/profile/profile.h"
#include "sys/channel.h"
#include "sys/syscalls.h"

static int prepare_runsc(const struct child_context *context, int link, oci_strings *args, struct error *err)
{
	const struct policy *policy = context->policy;
	const struct settings *settings = &policy->profile->settings;
	const struct runsc runsc = {
		.init_program = context->wall->init_program,
		.procfs = context->wall->procfs,
		.link = link,
		.host_network = policy->wall_uses_host_network,
		.host_sockets = settings->allow_mounts.count > 0 || policy->service.notify_directory,
		.process = context->process.plan->spec,
		.capabilities = settings->capabilities,
	};

	return runsc_prepare(&runsc, &context->process, args, err);
}

static int become_engine(const struct child_context *context, int channel, int link, int log,
			 struct error *err)
{
	oci_strings args = { 0 };

	TRY(prepare_runsc(context, link, &args, err));
	/* runsc changes the owner of its streams, so they are only its log. A terminal's signals are not for
	 * it. */
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (dup2(log, stream) < 0)
			return fail_errno(err, "cannot give it its log");
	if (setsid() < 0 || sys_close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_ON_EXEC) < 0 ||
	    fcntl(link, F_SETFD, 0) < 0)
		return fail_errno(err, "cannot detach it");
	TRY(child_load_filters(&context->wall->filters.engine, false, channel, err));
	syscall(SYS_execveat, context->wall->engine_program, "", strings_to_vector(args), (char *[]){ NULL },
		AT_EMPTY_PATH);
	return fail_errno(err, "cannot run it");
}

int wall_engine_start(const struct child_context *context, int channel, int link, int log,
		      struct task *engine, struct error *err)
{
	_cleanup_close_ int errors = -1, its_end = -1;

	TRY(channel_make(&errors, &its_end, err));
	TRY(task_clone(0, -1, engine, err));
	if (engine->pid == 0) {
		if (become_engine(context, channel, link, log, err) < 0)
			channel_send_error(its_end, err);
		_exit(1);
	}
	fd_close(&its_end);
	if (channel_expect(errors, MESSAGE_CLOSED, NULL, err) < 0)
		return fail_within(err, "the isolation engine");
	return 0;
}
