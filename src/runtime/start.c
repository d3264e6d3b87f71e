#include "runtime/parent.h"

#include <sys/socket.h>

#include "linux/hooks/hooks.h"
#include "runtime/helpers.h"
#include "runtime/monitor_client.h"
#include "runtime/status.h"
#include "sys/unix.h"

int container_release_init(struct container *container, const struct oci_config *config, struct child *init,
			   struct error *err)
{
	struct oci_state state = container_describe(&container->state, STATUS_RUNNING);
	struct hook_context context = { &config->hooks, &state, NULL, -1 };

	TRY(audit_process(&container->state, "start", &config->process, err));
	/* The clock first: if the supervisor has died, the workload never runs. */
	if (container->state.supervisor_pid)
		TRY(supervisor_tell(container, MESSAGE_PROCEED, 0, -1, err));
	init->released_us = monotonic_us();
	if (init_needs_deadline(config))
		TRY(child_limit_wait(init, err));
	TRY(child_release(container, config, init, err));
	/* A hook may call the runtime. */
	container_unlock(container);
	return hooks_run(&context, HOOK_POSTSTART, err);
}

static int check_created(const struct container *container, struct error *err)
{
	enum status status;

	TRY(container_status(container, &status, err));
	if (status == STATUS_STOPPED)
		return fail(err, ESRCH, "cannot start a container that has stopped");
	if (status == STATUS_RUNNING)
		return fail(err, EALREADY, "cannot start an already running container");
	if (status != STATUS_CREATED)
		return fail(err, EBUSY, "cannot start a container in the %s state", status_names[status]);
	return 0;
}

int container_start(struct container *container, struct error *err)
{
	_cleanup_(child_close) struct child init = CHILD_INIT;
	struct oci_config config;

	TRY(check_created(container, err));
	TRY(container_load_config(container, &config, err));
	TRY(container_open_init(&container->state, &init.task.pidfd, err));
	init.task.pid = (pid_t)container->state.pid;

	/* Init takes one connection, and exits unless that tells it to proceed. */
	init.channel = socket_connect(container->dir, START_SOCKET, SOCK_SEQPACKET);
	if (init.channel < 0)
		return fail_code(err, init.channel, "cannot reach the container's process");
	if (unlinkat(container->dir, START_SOCKET, 0) < 0)
		return fail_errno(err, "cannot remove the start socket");

	int result = container_release_init(container, &config, &init, err);
	struct error ignored;

	if (result < 0 && container_kill_and_wait(container, &ignored) < 0)
		return fail_within(err, "the container could not be stopped after this");
	return result;
}
