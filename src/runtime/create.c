/* `create`: the runtime's side of building a container. child.c has the other side. */
#include "runtime/parent.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "host/host.h"
#include "host/id_ranges.h"
#include "linux/hooks/hooks.h"
#include "linux/network/network.h"
#include "linux/rdt/rdt.h"
#include "linux/rootfs/rootfs.h"
#include "runtime/audit.h"
#include "runtime/helpers.h"
#include "runtime/notify.h"
#include "runtime/status.h"
#include "sys/procfs.h"
#include "sys/sealed_copy.h"
#include "sys/unix.h"

/*
 * systemd ends the scope this long after the time limit, in case the monitor is stopped, or is killed
 * together with its watchdog. It counts from `create`, and takes no new limit later.
 */
#define SCOPE_GRACE_MS 5000
#define SCOPE_GRACE_UNTIL_START_MS 30000

static uint64_t inode_of(int fd)
{
	struct file_id id;

	return fd >= 0 && fd_identify(fd, &id) == 0 ? id.inode : 0;
}

static uint64_t inode_of_namespace(const struct creation *creation, enum namespace_index index)
{
	const struct namespace_plan *namespaces = &creation->plan.namespaces;

	if (!namespace_is_fresh(namespaces, index))
		return inode_of(namespaces->joined[index]);

	_cleanup_close_ int fd = procfs_follow(text_format("%d/ns", creation->init->task.pid),
					       namespace_types[index].file, O_PATH);

	return inode_of(fd);
}

/* A refusal is logged. A request under a live container's id is not, as it would pass for that one's. */
static int check_policy(const struct decision_request *what, const struct policy *policy, struct error *err)
{
	struct error refusal;

	if (policy_check(policy, &refusal) == 0)
		return 0;
	TRY(container_check_unused(what->state_root, what->id, err));
	TRY(audit_create(policy, what->id, err));
	*err = refusal;
	return error_result(err);
}

/* Changes nothing on the host. */
static int prepare(struct creation *creation, struct filters *filters, struct error *err)
{
	const struct create_request *request = creation->request;
	struct decision *decision = &creation->decision;
	const struct policy *policy = &decision->policy;

	TRY(host_check_kernel(err));
	if (geteuid() != 0 && !config_namespace(request->what.config, NAMESPACE_USER))
		return fail(err, EPERM,
			    "a rootless container needs a user namespace: see `agentbox spec --rootless`");
	log_debug("creating %s under the profile %s", request->what.id, request->what.profile->name);
	TRY(policy_decide(&request->what, decision, err));
	TRY(check_policy(&request->what, policy, err));
	FOR_EACH (change, policy->changes)
		log_debug("profile %s: %s", policy->profile->name, change->text);
	TRY(attachment_check(&request->attachment, &policy->config.process, err));
	TRY(helper_programs_open(policy, &creation->programs, err));

	struct plan_inputs inputs = {
		.policy = policy,
		.cgroup = &creation->container->state.cgroup,
		.bundle = request->what.bundle,
		.rootfs = decision->rootfs,
		.joined = decision->joined,
		.shared_network = -1,
		.user_namespace = decision->users.namespace,
		.sources = decision->sources,
		.starts_at_once = request->starts_at_once,
		.in_user_namespace = host_in_user_namespace(),
		.has_selinux = !text_empty(policy->config.linux_.mount_label) && host_has_selinux(),
	};

	if (decision->cgroup.manager == CGROUP_DISABLED && !policy->hardened) {
		struct cgroup *callers = NEW(struct cgroup);

		TRY(cgroup_of_caller(callers, err));
		inputs.cgroup = callers;
	}
	if (decision->network_peer.id)
		TRY(container_open_private_network(&decision->network_peer, &inputs.shared_network, err));
	TRY(plan_make(&inputs, &creation->plan, err));
	if (policy_has_wall_proxy(policy))
		return wall_launch_open(policy, &creation->wall, err);
	return (policy->monitor.reports && !policy->monitor.deaf ? filters_compile_watched : filters_compile)(
		&policy->config.linux_.seccomp, &policy->syscalls, filters, err);
}

/* Before anything is made, so that `delete` can undo a `create` that was killed. */
static int record_draft(struct creation *creation, struct error *err)
{
	const struct create_request *request = creation->request;
	const struct decision *decision = &creation->decision;
	const struct policy *policy = &decision->policy;
	struct state *state = &creation->container->state;

	*state = (struct state){
		.format = STATE_FORMAT,
		.id = request->what.id,
		.bundle = request->what.bundle,
		.rootfs = decision->rootfs,
		.created = text_timestamp_now(),
		.owner = geteuid(),
		.annotations = policy->config.annotations,
		.sandbox = policy->sandbox,
		.has_wall_proxy = policy_has_wall_proxy(policy),
		.cgroup = decision->cgroup,
		.owns_pid_namespace = namespace_is_fresh(&creation->plan.namespaces, NAMESPACE_PID),
		.no_new_keyring = request->no_new_keyring,
		.has_poststop_hooks = policy->config.hooks.poststop.count > 0,
		.scratch_in_rootfs = policy->scratch.in_engine_root,
		.mount_under_rootfs =
			creation->plan.rootfs.shares_mounts ? rootfs_mount_id(decision->rootfs) : 0,
	};
	if (policy->sandbox)
		TRY(container_hold_active(creation->container, err));
	if (policy->monitor.timeout_ms && !policy->box.directory)
		state->cgroup.lifetime_usec =
			1000 * (MIN(policy->monitor.timeout_ms, UINT64_MAX / 4000) +
				(request->starts_at_once ? SCOPE_GRACE_MS : SCOPE_GRACE_UNTIL_START_MS));
	TRY(rdt_locate(&policy->config.linux_.intel_rdt, state->id, &state->rdt_group, &state->rdt_monitor,
		       err));
	return container_save(creation->container, err);
}

static int lease_ids(struct creation *creation, struct error *err)
{
	struct decision *decision = &creation->decision;
	_cleanup_close_ int reservation = fd_take(&decision->users.reservation), peer = -1;

	TRY(id_range_lease(decision->policy.users.ids.first, creation->container->dir, err));
	/* If the peer still lives, it has had its lease throughout, and nobody else was given the range. */
	if (reservation < 0 && container_open_init(&decision->users_peer, &peer, err) < 0)
		return fail_within(err, "cannot share the user namespace of container %s",
				   decision->users_peer.id);
	return 0;
}

static int listen_for_start(const struct container *container, int *socket, struct error *err)
{
	*socket = socket_bind(container->dir, START_SOCKET, SOCK_SEQPACKET);
	if (*socket < 0 || listen(*socket, 1) < 0)
		return fail_code(err, *socket < 0 ? *socket : errno, "cannot make the start socket");
	return 0;
}

static int spawn_init(struct creation *creation, struct child_context *context, struct error *err)
{
	const struct policy *policy = &creation->decision.policy;
	struct container *container = creation->container;
	_cleanup_(pipe_pair_close) struct pipe_pair init_stream = PIPE_PAIR_INIT;
	_cleanup_close_ int start_socket = -1;
	int cgroup_fd = -1;

	if (!creation->request->starts_at_once)
		TRY(listen_for_start(container, &start_socket, err));
	if (policy_has_wall_proxy(policy))
		TRY(wall_launch_listen(container, &creation->wall, err));
	if (policy->service.notify_directory)
		TRY(notify_make_directory(container, err));
	if (policy->service.notify_directory && creation->request->starts_at_once)
		TRY(notify_listen(container, &creation->init->notify, err));
	if (policy->sandbox)
		TRY(pipe_pairs_make(policy->box.directory, &creation->init_stream, &init_stream, err));
	*context = (struct child_context){
		.container = container,
		.policy = policy,
		.config = creation->plan.config,
		.namespaces = &creation->plan.namespaces,
		.cgroup = &container->state.cgroup,
		.process = { .plan = &creation->plan.process,
			     .passed_fds = creation->request->attachment.passed_fds,
			     .hardened = policy->hardened,
			     .ids = policy->users.ids,
			     .user_namespace = creation->decision.users.namespace,
			     .has_no_program = policy->box.directory },
		.filters = context->filters,
		.wall = policy_has_wall_proxy(policy) ? &creation->wall : NULL,
		.plan = &creation->plan,
		.start_socket = start_socket,
		.root = -1,
		.init_stream = init_stream,
	};
	TRY(rdt_apply(&creation->plan.config->linux_.intel_rdt, container->state.id, err));
	TRY(cgroup_prepare(&container->state.cgroup, &cgroup_fd, err));
	TRY(child_spawn(context, cgroup_fd, creation->init, err));
	task_move_to_other_cpu(creation->init->task.pid);
	if (init_needs_deadline(creation->plan.config))
		TRY(child_limit_wait(creation->init, err));
	TRY(cgroup_create(&container->state.cgroup, creation->plan.config, creation->init->task.pid, err));
	TRY(child_finish_namespaces(context, creation->init, err));

	int result = task_start_time(creation->init->task.pid, &container->state.start_time);

	container->state.pid = (uint32_t)creation->init->task.pid;
	return result < 0 ? fail_code(err, result, "cannot examine the container's process") : 0;
}

static int run_runtime_hooks(const struct creation *creation, struct error *err)
{
	const struct task *init = &creation->init->task;
	struct oci_state state = container_describe(&creation->container->state, STATUS_CREATED);
	struct hook_context context = { .hooks = &creation->plan.config->hooks,
					.state = &state,
					.init_pidfd = init->pidfd };

	/* With the pid, so that `delete --force` can end a hook that hangs. */
	TRY(container_save(creation->container, err));
	TRY(net_devices_move(&creation->plan.config->linux_, init->pid, err));
	TRY(hooks_run(&context, HOOK_PRESTART, err));
	return hooks_run(&context, HOOK_CREATE_RUNTIME, err);
}

static int record_namespaces(const struct creation *creation, const struct message *ready, struct error *err)
{
	const struct oci_namespace *asked = config_namespace(creation->plan.config, NAMESPACE_NETWORK);
	uint64_t current = inode_of_namespace(creation, NAMESPACE_NETWORK);
	struct state *state = &creation->container->state;

	state->pid_namespace = inode_of_namespace(creation, NAMESPACE_PID);
	state->ipc_namespace = inode_of_namespace(creation, NAMESPACE_IPC);
	if (asked && !text_empty(asked->path)) {
		state->engine_network = inode_of(creation->decision.joined[NAMESPACE_NETWORK]);
		state->engine_network_path = asked->path;
	} else if (asked) {
		state->engine_network = current;
	}
	if (!creation->plan.policy->private_network)
		return 0;
	state->private_network = creation->plan.has_decoy_network ? inode_of(ready->fd) : current;
	state->private_network_fd = creation->plan.has_decoy_network ? (uint32_t)ready->value : 0;
	return state->private_network ? 0 : fail(err, EIO, "cannot identify the private network namespace");
}

/* Made while init makes its root, which takes as long. */
static int send_network(const struct creation *creation, struct error *err)
{
	_cleanup_close_ int network = -1;

	TRY(network_make(creation->decision.users.namespace, &network, err));
	return channel_send(creation->init->channel, SETUP_NETWORK, 0, network, err);
}

/* Made while init mounts, which takes longer. */
static int seal_init_program(struct helper_programs *programs, struct error *err)
{
	_cleanup_close_ int original = fd_take(&programs->init);

	return original < 0 ? 0 : sealed_copy_make(original, &programs->init, err);
}

/* Gives the first message that follows init's mounts. */
static int serve_mounts(const struct creation *creation, struct message *message, struct error *err)
{
	const struct plan *plan = &creation->plan;
	int channel = creation->init->channel;
	_cleanup_close_ int decoy = -1;

	if (plan->runtime_makes_decoy)
		TRY(network_make(-1, &decoy, err));
	TRY(channel_receive(channel, message, err));
	while (message->type == SETUP_WANT_MOUNT) {
		TRY(child_serve_mount(plan, creation->init, message->value, err));
		TRY(channel_receive(channel, message, err));
	}
	if (!plan->runtime_makes_decoy)
		return 0;
	TRY(message_check(message, SETUP_WANT_DECOY, err));
	TRY(channel_send(channel, SETUP_NETWORK, 0, decoy, err));
	return channel_receive(channel, message, err);
}

static int build(struct creation *creation, struct child_context *context, struct error *err)
{
	const struct attachment *attachment = &creation->request->attachment;
	_cleanup_(message_close) struct message message = MESSAGE_INIT;
	struct container *container = creation->container;
	struct child *init = creation->init;

	TRY(record_draft(creation, err));
	if (creation->decision.policy.private_users)
		TRY(lease_ids(creation, err));
	TRY(helpers_start_tls_proxy(creation, err));
	if (container->state.scratch_in_rootfs)
		TRY(engine_scratch_mount(&creation->plan.rootfs, container->state.id, err));
	TRY(spawn_init(creation, context, err));
	if (creation->plan.namespaces.runtime_makes_network)
		TRY(send_network(creation, err));
	TRY(helpers_start_monitor(creation, err));
	TRY(container_save_policy(container, &creation->decision.policy, err));
	TRY(seal_init_program(&creation->programs, err));

	TRY(serve_mounts(creation, &message, err));
	if (plan_pauses_for_hooks(creation->plan.config)) {
		TRY(message_check(&message, SETUP_WANT_HOOKS, err));
		TRY(run_runtime_hooks(creation, err));
		TRY(channel_proceed(init->channel, err));
		TRY(channel_receive(init->channel, &message, err));
	}
	TRY(child_await_ready(context, attachment, init, &message, err));

	TRY(record_namespaces(creation, &message, err));
	TRY(helpers_complete(creation, err));
	if (!container->state.sandbox) {
		container->state.ready = true;
		TRY(container_save(container, err));
	}
	return child_announce(attachment, &init->task, "standard", err);
}

static int finish(struct creation *creation, struct error *err)
{
	const struct policy *policy = &creation->decision.policy;

	TRY(audit_create(policy, creation->container->state.id, err));
	TRY(monitor_tell(&creation->init->monitor, MONITOR_CREATED, 0, -1, err));
	if (creation->request->starts_at_once)
		return container_release_init(creation->container, policy, creation->init,
					      creation->programs.init, err);
	TRY(channel_proceed(creation->init->channel, err));
	container_unlock(creation->container);
	return 0;
}

static void undo(const struct creation *creation, bool announced)
{
	struct container *container = creation->container;
	const char *pid_file = creation->request->attachment.pid_file;
	struct error err;

	/* The cgroup may have been frozen, in which case the kill takes effect only at the teardown. */
	fd_close(&creation->init->channel);
	if (!cgroup_is_frozen(&container->state.cgroup))
		task_end(&creation->init->task);
	if (announced && pid_file)
		unlink(pid_file);
	monitor_tell_exit(&creation->init->monitor, MONITOR_INIT_EXITED, SIGKILL);
	if (container_finish(container, creation->helpers, &err) < 0)
		log_warning("%s; `delete --force` will try again", err.message);
}

static void creation_close(struct creation *creation)
{
	helper_programs_close(&creation->programs);
	held_users_close(&creation->decision.users);
	wall_launch_close(&creation->wall);
	pipe_pair_close(&creation->init_stream);
	fd_close(&creation->to_tls_proxy);
	fd_close(&creation->tls_proxy_events);
}

int container_create(const struct create_request *request, struct container *container, struct child *init,
		     struct helpers *helpers, struct error *err)
{
	_cleanup_(creation_close) struct creation creation = {
		.request = request,
		.container = container,
		.init = init,
		.helpers = helpers,
		.decision.users = HELD_USERS_INIT,
		.programs = HELPER_PROGRAMS_INIT,
		.wall = WALL_LAUNCH_INIT,
		.to_tls_proxy = -1,
		.tls_proxy_events = -1,
		.init_stream = PIPE_PAIR_INIT,
	};
	const struct decision_request *what = &request->what;
	struct child_context context = { 0 };

	TRY(container_check_id(what->id, err));
	if (!config_namespace(what->config, NAMESPACE_USER))
		TRY(host_check_privilege(err));
	/* A duplicate id's cgroup exists too, and "cgroup is busy" would hide the real cause. */
	if (prepare(&creation, &context.filters, err) < 0)
		return container_check_unused(what->state_root, what->id, err) ?: error_result(err);
	TRY(container_claim(what->state_root, what->id, container, err));

	int built = build(&creation, &context, err), result = built < 0 ? built : finish(&creation, err);

	if (result < 0)
		undo(&creation, built == 0);
	return result;
}
