#include "runtime/parent.h"

#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "host/host.h"
#include "linux/hooks/hooks.h"
#include "linux/network/network.h"
#include "linux/rdt/rdt.h"
#include "linux/rootfs/rootfs.h"
#include "runtime/helpers.h"
#include "runtime/notify.h"
#include "runtime/status.h"
#include "sys/procfs.h"
#include "sys/unix.h"

/* systemd counts a scope's time from `create`, and takes no new limit later. */
#define SCOPE_GRACE_MS 5000
#define SCOPE_GRACE_UNTIL_START_MS 30000

struct creation {
	const struct create_request *request;
	struct container *container;
	struct child *init;
	struct resolved resolved;
	struct oci_config config; /* the profile's result, plus what the caller's environment adds */
	struct cgroup callers_cgroup;
	struct plan plan;
	struct child_context context;
};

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

/* Touches nothing on the host. */
static int decide(struct creation *creation, struct error *err)
{
	const struct create_request *request = creation->request;
	struct resolved *resolved = &creation->resolved;

	TRY(host_check_kernel(err));

	if (geteuid() != 0 && !config_namespace(request->what.config, NAMESPACE_USER))
		return fail(err, EPERM,
			    "a rootless container needs a user namespace: see `agentbox spec --rootless`");
	log_debug("creating %s under the profile %s", request->what.id, request->what.profile->name);
	TRY(resolve(&request->what, resolved, err));
	TRY(audit_create(resolved, request->what.id, err));
	TRY(changes_check(&resolved->profile, resolved->rewritten.changes, err));
	FOR_EACH (change, resolved->rewritten.changes)
		log_debug("profile %s: %s", resolved->profile.name, change->text);

	if (request->sandboxing) {
		resolved->rewritten.policy.root = request->sandboxing->root;
		resolved->rewritten.policy.monitor.reports = true;
	}
	creation->config = resolved->rewritten.config;
	LIST_UNSHARE(creation->config.process.env);
	FOR_EACH (entry, request->attachment.env)
		LIST_APPEND(creation->config.process.env, *entry);
	if (request->notify_socket)
		notify_add_to_config(request->what.state_root, request->what.id, &creation->config);
	TRY(attachment_check(&request->attachment, &creation->config.process, err));

	struct plan_inputs inputs = {
		.config = &creation->config,
		.policy = &resolved->rewritten.policy,
		.cgroup = &creation->container->state.cgroup,
		.bundle = request->what.bundle,
		.rootfs = resolved->rootfs,
		.joined = resolved->joined,
		.shared_network = -1,
		.no_pivot = request->what.no_pivot,
		.starts_at_once = request->starts_at_once,
		.in_user_namespace = host_in_user_namespace(),
		.has_selinux = !text_empty(creation->config.linux_.mount_label) && host_has_selinux(),
	};

	if (resolved->cgroup.manager == CGROUP_DISABLED && !resolved->profile.hardened) {
		TRY(cgroup_of_caller(&creation->callers_cgroup, err));
		inputs.cgroup = &creation->callers_cgroup;
	}
	if (resolved->network_peer.id)
		TRY(container_open_private_network(&resolved->network_peer, &inputs.shared_network, err));
	TRY(plan_make(&inputs, &creation->plan, err));

	return (inputs.policy->monitor.reports ? filters_compile_watched : filters_compile)(
		&creation->config.linux_.seccomp, &inputs.policy->syscalls, &creation->context.filters, err);
}

/* Before anything is made, so that `delete` can undo a `create` that was killed. */
static int record_draft(struct creation *creation, struct error *err)
{
	const struct create_request *request = creation->request;
	const struct resolved *resolved = &creation->resolved;
	const struct monitor_policy *supervision = &resolved->rewritten.policy.monitor;
	struct state *state = &creation->container->state;
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME, &now);
	*state = (struct state){
		.format = STATE_FORMAT,
		.id = request->what.id,
		.bundle = request->what.bundle,
		.rootfs = resolved->rootfs,
		.created = text_timestamp(now),
		.owner = geteuid(),
		.annotations = creation->config.annotations,
		.cgroup = resolved->cgroup,
		.audit = supervision->audit,
		.reports = supervision->reports,
		.profile = profile_to_json(&resolved->profile),
		.changes = changes_to_json(resolved->rewritten.changes),
		.owns_pid_namespace = namespace_is_fresh(&creation->plan.namespaces, NAMESPACE_PID),
		.no_new_keyring = request->no_new_keyring,
		.has_poststop_hooks = creation->config.hooks.poststop.count > 0,
		.mount_under_rootfs =
			creation->plan.rootfs.shares_mounts ? rootfs_mount_id(resolved->rootfs) : 0,
	};
	if (supervision->timeout_ms)
		state->cgroup.lifetime_usec =
			1000 * (MIN(supervision->timeout_ms, UINT64_MAX / 4000) +
				(request->starts_at_once ? SCOPE_GRACE_MS : SCOPE_GRACE_UNTIL_START_MS));
	TRY(rdt_locate(&creation->config.linux_.intel_rdt, state->id, &state->rdt_group, &state->rdt_monitor,
		       err));
	return container_save(creation->container, err);
}

static int listen_for_start(const struct container *container, int *socket, struct error *err)
{
	*socket = socket_bind(container->dir, START_SOCKET, SOCK_SEQPACKET);
	if (*socket < 0 || listen(*socket, 1) < 0)
		return fail_code(err, *socket < 0 ? *socket : errno, "cannot make the start socket");
	return 0;
}

static int spawn_init(struct creation *creation, struct error *err)
{
	struct container *container = creation->container;
	struct child_context *context = &creation->context;
	_cleanup_close_ int start_socket = -1;
	int cgroup_fd = -1;

	if (!creation->request->starts_at_once)
		TRY(listen_for_start(container, &start_socket, err));
	if (creation->request->notify_socket)
		TRY(notify_make_directory(container, err));
	if (creation->request->notify_socket && creation->request->starts_at_once)
		TRY(notify_listen(container, &creation->init->notify, err));
	*context = (struct child_context){
		.container = container,
		.config = &creation->config,
		.namespaces = &creation->plan.namespaces,
		.cgroup = &container->state.cgroup,
		.process = { &creation->plan.process, creation->request->attachment.passed_fds,
			     creation->plan.policy->hardened },
		.filters = context->filters,

		.plan = &creation->plan,
		.start_socket = start_socket,
		.root = -1,
		.statuses = creation->request->sandboxing ? creation->request->sandboxing->statuses : -1,
	};
	TRY(rdt_apply(&creation->config.linux_.intel_rdt, container->state.id, err));
	TRY(cgroup_prepare(&container->state.cgroup, &cgroup_fd, err));
	TRY(child_spawn(context, cgroup_fd, creation->init, err));
	task_move_to_other_cpu(creation->init->task.pid);
	if (init_needs_deadline(&creation->config))
		TRY(child_limit_wait(creation->init, err));
	TRY(cgroup_create(&container->state.cgroup, &creation->config, creation->init->task.pid, err));
	TRY(child_finish_namespaces(context, creation->init, err));

	int result = task_start_time(creation->init->task.pid, &container->state.start_time);

	container->state.pid = (uint32_t)creation->init->task.pid;
	return result < 0 ? fail_code(err, result, "cannot examine the container's process") : 0;
}

static int run_runtime_hooks(const struct creation *creation, struct error *err)
{
	const struct task *init = &creation->init->task;
	struct oci_state state = container_describe(&creation->container->state, STATUS_CREATED);
	struct hook_context context = { &creation->config.hooks, &state, NULL, init->pidfd };

	/* With the pid, so that `delete --force` can end a hook that hangs. */
	TRY(container_save(creation->container, err));
	TRY(net_devices_move(&creation->config.linux_, init->pid, err));
	TRY(hooks_run(&context, HOOK_PRESTART, err));
	return hooks_run(&context, HOOK_CREATE_RUNTIME, err);
}

static int record_namespaces(const struct creation *creation, const struct message *ready, struct error *err)
{
	const struct oci_namespace *asked = config_namespace(&creation->config, NAMESPACE_NETWORK);
	uint64_t current = inode_of_namespace(creation, NAMESPACE_NETWORK);
	struct state *state = &creation->container->state;

	state->pid_namespace = inode_of_namespace(creation, NAMESPACE_PID);
	state->ipc_namespace = inode_of_namespace(creation, NAMESPACE_IPC);
	if (asked && !text_empty(asked->path)) {
		state->engine_network = inode_of(creation->resolved.joined[NAMESPACE_NETWORK]);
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

static int build(struct creation *creation, struct error *err)
{
	const struct attachment *attachment = &creation->request->attachment;
	_cleanup_(message_close) struct message message = MESSAGE_INIT;
	struct container *container = creation->container;
	struct child *init = creation->init;

	TRY(record_draft(creation, err));
	TRY(spawn_init(creation, err));
	TRY(container_save_config(container, &creation->resolved.rewritten.config, err));
	TRY(supervision_begin(creation->request, &creation->plan, container, init, err));

	TRY(channel_receive(init->channel, &message, err));
	while (message.type == SETUP_WANT_MOUNT) {
		TRY(child_serve_mount(&creation->plan, init, message.value, err));
		TRY(channel_receive(init->channel, &message, err));
	}
	if (plan_pauses_for_hooks(&creation->config)) {
		TRY(message_check(&message, SETUP_WANT_HOOKS, err));
		TRY(run_runtime_hooks(creation, err));
		TRY(channel_proceed(init->channel, err));
		TRY(channel_receive(init->channel, &message, err));
	}
	TRY(child_await_ready(&creation->context, attachment, init, &message, err));

	TRY(record_namespaces(creation, &message, err));
	TRY(supervision_complete(creation->request, &creation->plan,
				 creation->resolved.joined[NAMESPACE_NETWORK], container, init, err));
	container->state.ready = true;
	TRY(container_save(container, err));
	return child_announce(attachment, &init->task, "standard", err);
}

static int finish(struct creation *creation, struct error *err)
{
	if (creation->request->starts_at_once)
		return container_release_init(creation->container, &creation->config, creation->init, err);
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
	container_report_exit(container, -1);
	if (container_finish(container, creation->init, &err) < 0)
		log_warning("%s; `delete --force` will try again", err.message);
}

int container_create(const struct create_request *request, struct container *container, struct child *init,
		     struct error *err)
{
	struct creation creation = { .request = request, .container = container, .init = init };
	const struct resolve_request *what = &request->what;

	TRY(container_check_id(what->id, err));
	/* A namesake would otherwise be reported as a busy cgroup. */
	if (decide(&creation, err) < 0)
		return container_check_unused(what->state_root, what->id, err) ?: error_result(err);
	TRY(container_claim(what->state_root, what->id, container, err));

	int built = build(&creation, err), result = built < 0 ? built : finish(&creation, err);

	if (result < 0)
		undo(&creation, built == 0);
	return result;
}
