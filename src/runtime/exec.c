/* `exec`: one more process in a container, under its saved policy. */
#include "runtime/parent.h"

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "linux/namespaces/namespaces.h"
#include "linux/rootfs/rootfs.h"
#include "policy/config/validate.h"
#include "runtime/audit.h"
#include "runtime/child_wall.h"
#include "runtime/status.h"
#include "sys/procfs.h"

static int check_running(const struct container *container, bool ignore_paused, struct error *err)
{
	enum status status;

	TRY(container_status(container, &status, err));
	if (status == STATUS_STOPPED)
		return fail(err, ESRCH, "cannot exec in a stopped container");
	if (status == STATUS_CREATING)
		return fail(err, EBUSY, "cannot exec in a container that is being created");
	if (status == STATUS_PAUSED && !ignore_paused)
		return fail(err, EBUSY,
			    "cannot exec in a paused container (use --ignore-paused to override)");
	return 0;
}

static void namespaces_close(struct namespace_plan *plan)
{
	FOR_EACH_IN_ARRAY (fd, plan->joined)
		fd_close(fd);
}

static int open_namespaces(const struct state *state, const struct oci_config *config,
			   struct namespace_plan *plan, int *root, struct error *err)
{
	_cleanup_close_ int pidfd = -1;
	int result = 0;

	TRY(container_open_init(state, &pidfd, err));
	if (state->private_network)
		TRY(container_open_private_network(state, &plan->joined[NAMESPACE_NETWORK], err));
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT && result >= 0; index++)
		if (config_namespace(config, index) && plan->joined[index] < 0)
			result = plan->joined[index] = procfs_follow(text_format("%u/ns", state->pid),
								     namespace_types[index].file, O_RDONLY);
	if (result >= 0 && !config_namespace(config, NAMESPACE_MOUNT))
		result = *root = procfs_follow(text_format("%u", state->pid), "root", O_PATH);
	/* If init is still alive, the pid was its own throughout. */
	if (task_has_exited(pidfd) || result == -ENOENT || result == -ESRCH)
		return fail(err, ESRCH, "cannot exec in a stopped container");
	return result < 0 ? fail_code(err, result, "cannot open the container's namespaces") : 0;
}

static int run_child(struct child_context *context, const struct exec_request *request, struct child *child,
		     struct error *err)
{
	const struct state *state = &context->container->state;
	_cleanup_(message_close) struct message message = MESSAGE_INIT;
	struct cgroup *cgroup = NEW(struct cgroup);
	int cgroup_fd = -1;

	if (context->process.plan->initial_cpus)
		TRY(process_set_cpus(0, context->process.plan->initial_cpus, err));
	TRY(cgroup_for_exec(&state->cgroup, request->cgroups, (pid_t)state->pid, cgroup, &cgroup_fd, err));
	context->cgroup = cgroup;
	TRY(child_spawn(context, cgroup_fd, child, err));
	if (!request->ignore_paused)
		TRY(child_limit_wait(child, err));
	TRY(child_finish_namespaces(context, child, err));
	TRY(channel_receive(child->channel, &message, err));
	TRY(child_await_ready(context, &request->attachment, child, &message, err));
	TRY(audit_process(context->policy, state->id, "exec", context->process.plan->spec, child->task.pid,
			  err));
	if (context->policy->monitor.audit)
		TRY(monitor_tell(&child->monitor, MONITOR_EXEC_STARTED, child->task.pid, child->task.pidfd,
				 err));
	TRY(child_release(context->container, context->config, child, -1, err));
	if (!context->policy->monitor.audit)
		fd_close(&child->monitor.socket);
	return child_announce(&request->attachment, &child->task, "setns", err);
}

/* Without its monitor, a container denies the same calls, and they go unreported. */
static int connect_monitor(const struct child_context *context, struct child *child, struct error *err)
{
	if (context->policy->monitor.reports &&
	    monitor_connect(context->container, &child->monitor, err) < 0) {
		fd_close(&child->monitor.socket);
		if (err->code != ECONNREFUSED)
			return error_result(err);
	}
	return 0;
}

static int compile_filters(struct child_context *context, struct child *child, struct error *err)
{
	const struct policy *policy = context->policy;

	TRY(connect_monitor(context, child, err));

	bool watched = child->monitor.socket >= 0 && !filter_listener_is_inherited();

	return (watched ? filters_compile_watched : filters_compile)(
		&policy->config.linux_.seccomp, &policy->syscalls, &context->filters, err);
}

int container_exec(const struct container *container, const struct policy *policy,
		   const struct exec_request *request, struct child *child, struct error *err)
{
	_cleanup_(namespaces_close) struct namespace_plan namespaces = { .joined[0 ... NAMESPACE_COUNT - 1] =
										 -1 };
	const struct oci_config *config = &policy->config;
	struct facts facts = { .root_is_host_root = host_root_is_real(), .most_tasks = host_most_tasks() };
	struct oci_process process = request->process;
	_cleanup_(wall_launch_close) struct wall_launch wall = WALL_LAUNCH_INIT;
	_cleanup_close_ int root = -1, users = -1;
	struct process_plan plan;

	TRY(host_check_kernel(err));
	TRY(check_running(container, request->ignore_paused, err));
	facts.caller.before_start = container_awaits_start(container);
	TRY(process_validate(&process, err));
	TRY(profile_apply_to_exec(policy, &facts, &process, err));
	TRY(attachment_check(&request->attachment, &process, err));
	TRY(process_plan_make(config, &process, &plan, err));
	TRY(open_namespaces(&container->state, config, &namespaces, &root, err));
	if (policy->private_users)
		TRY(container_open_private_users(&container->state, &users, err));
	if (policy_has_wall_proxy(policy))
		TRY(wall_launch_join(container, policy, &wall, err));
	else
		unmapped_view_choose(policy, container->state.bundle, &process.user, users,
				     &namespaces.joined[NAMESPACE_MOUNT]);

	struct child_context context = {
		.container = container,
		.policy = policy,
		.config = config,
		.namespaces = &namespaces,
		.process = { .plan = &plan,
			     .passed_fds = request->attachment.passed_fds,
			     .hardened = policy->hardened,
			     .ids = policy->users.ids,
			     .user_namespace = users },
		.wall = policy_has_wall_proxy(policy) ? &wall : NULL,
		.start_socket = -1,
		.root = root,
		.init_stream = PIPE_PAIR_INIT,
	};

	if (policy->hardened)
		context.process.usable_home = env_get(config->process.env, "HOME") ?: "/tmp";
	TRY(context.wall ? connect_monitor(&context, child, err) : compile_filters(&context, child, err));

	int result = run_child(&context, request, child, err);

	if (result < 0) {
		fd_close(&child->channel);
		task_end(&child->task);
	}
	return result;
}
