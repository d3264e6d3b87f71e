#include "runtime/helpers.h"

#include <sys/socket.h>

#include "base/document.h"
#include "base/text.h"
#include "host/host.h"
#include "linux/rootfs/rootfs.h"
#include "protocol/gateway_messages.h"
#include "runtime/audit.h"
#include "sys/helper.h"
#include "sys/helper_files.h"
#include "sys/procfs.h"
#include "sys/root.h"
#include "sys/unix.h"

int helper_programs_open(const struct policy *policy, struct helper_programs *programs, struct error *err)
{
	if (policy_needs_monitor(policy))
		TRY(helper_open("monitor", &programs->monitor, err));
	if (policy_needs_gateway(policy))
		TRY(helper_open("gateway", &programs->gateway, err));
	return policy->sandbox && !policy_has_wall_proxy(policy) ? helper_open("init", &programs->init, err)
								 : 0;
}

void helper_programs_close(struct helper_programs *programs)
{
	fd_close(&programs->monitor);
	fd_close(&programs->gateway);
	fd_close(&programs->init);
}

static struct monitor_request describe_for_monitor(const struct container *container,
						   const struct policy *policy)
{
	struct monitor_request request = { .state_root = container->state_root, .policy = policy->monitor };
	struct state state = container->state;

	state.annotations = (oci_pairs){ 0 };
	request.state = document_encode(&state_schema, &state);
	if (policy->sandbox && state.cgroup.user_manager)
		request.environment = host_session_variables();
	return request;
}

int helpers_start_monitor(struct creation *creation, struct error *err)
{
	const struct policy *policy = &creation->decision.policy;
	const struct sandbox_owner *owner = &creation->request->owner;
	struct container *container = creation->container;
	struct task *monitor = &creation->helpers->monitor;
	_cleanup_(audit_close) struct audit audit = AUDIT_INIT;

	if (!policy_needs_monitor(policy))
		return 0;
	TRY(audit_open(policy->monitor.audit, container->state.id, &audit, err));

	_cleanup_close_ int socket =
		socket_bind(container->dir, MONITOR_SOCKET, SOCK_SEQPACKET | SOCK_NONBLOCK);

	if (socket < 0 || listen(socket, SOMAXCONN) < 0)
		return fail_code(err, socket < 0 ? socket : errno, "cannot make the monitor's socket");

	struct monitor_request request = describe_for_monitor(container, policy);
	const int fds[MONITOR_FD_COUNT] = {
		[MONITOR_FD_SOCKET] = socket,
		[MONITOR_FD_INIT] = creation->init->task.pidfd,
		[MONITOR_FD_AUDIT] = audit.fd,
		[MONITOR_FD_TO_INIT] = creation->init_stream.out,
		[MONITOR_FD_FROM_INIT] = creation->init_stream.in,
		[MONITOR_FD_OWNER] = policy->sandbox ? owner->connection : -1,
		[MONITOR_FD_OWNER_PIDFD] = policy->sandbox ? owner->pidfd : -1,
		[MONITOR_FD_ACTIVE_LOCK] = container->active_lock,
		[MONITOR_FD_BOX] = policy->box.directory ? owner->box : -1,
	};
	struct helper_call call = {
		.program = creation->programs.monitor,
		.name = MONITOR_NAME,
		.label = container->state.id,
		.schema = &monitor_request_schema,
		.request = &request,
		.fds = fds,
		.fd_count = ARRAY_SIZE(fds),
	};

	TRY(helper_start(&call, monitor, &creation->init->monitor.socket, err));
	pipe_pair_close(&creation->init_stream);
	container->state.monitor_version = creation->init->monitor.version = MONITOR_VERSION;
	container->state.monitor_pid = (uint32_t)monitor->pid;

	int result = task_start_time(monitor->pid, &container->state.monitor_start_time);

	return result < 0 ? fail_code(err, result, "cannot examine the monitor") : 0;
}

static int open_namespace(const struct child *init, enum namespace_index index, int *fd, struct error *err)
{
	*fd = procfs_follow(text_format("%d/ns", init->task.pid), namespace_types[index].file, O_RDONLY);
	return *fd < 0 ? fail_code(err, *fd, "cannot open the %s namespace", namespace_types[index].name) : 0;
}

/*
 * Opens the engine's own copy of a file such as /etc/hosts. The host's is right only for the host's network.
 * `fd` stays -1 if there is none.
 */
static int open_name_file(const struct plan *plan, bool host_network, const char *name, int *fd,
			  struct error *err)
{
	const struct mount_plan *mount = plan_find_bind(&plan->rootfs, name);
	_cleanup_close_ int source = -1;

	if ((!mount && !host_network) || plan->policy->monitor.allow_hosts.count == 0)
		return 0;
	if (mount && bind_open_source(mount, &source, err) < 0)
		return fail_within(err, "allow-hosts: %s", mount->source);

	const char *path = mount ? text_format("/proc/self/fd/%d", source) : name;

	*fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return *fd < 0 && errno != ENOENT ? fail_errno(err, "allow-hosts: cannot open %s", name) : 0;
}

static int describe_proxy(const struct policy *policy, int *fd, struct error *err)
{
	struct proxy_choice choice;

	if (!policy->profile->settings.proxy || policy->monitor.allow_hosts.count == 0)
		return 0;
	TRY(proxy_choose(policy->profile->settings.proxy, proxy_variables(), &choice, err));
	*fd = document_to_fd(&proxy_choice_schema, &choice);
	return *fd < 0 ? fail_code(err, *fd, "proxy: cannot hand it to the gateway") : 0;
}

static int start_gateway(struct creation *creation, int *events, struct error *err)
{
	_cleanup_close_ int private_network = -1, decoy_network = -1, user_namespace = -1, resolv_conf = -1,
			    hosts = -1, proxy = -1;
	const struct plan *plan = &creation->plan;

	TRY(container_open_private_network(&creation->container->state, &private_network, err));
	if (plan->has_decoy_network)
		TRY(open_namespace(creation->init, NAMESPACE_NETWORK, &decoy_network, err));
	if (namespace_is_entered(&plan->namespaces, NAMESPACE_USER))
		TRY(open_namespace(creation->init, NAMESPACE_USER, &user_namespace, err));

	int outer_network =
		plan->has_decoy_network ? decoy_network : creation->decision.joined[NAMESPACE_NETWORK];

	TRY(open_name_file(plan, outer_network < 0, "/etc/resolv.conf", &resolv_conf, err));
	TRY(open_name_file(plan, outer_network < 0, "/etc/hosts", &hosts, err));
	TRY(describe_proxy(plan->policy, &proxy, err));

	struct gateway_request request = {
		.allow_hosts = plan->policy->monitor.allow_hosts,
		.secret_targets = secret_targets(plan->policy->monitor.secrets),
		.inbound = plan->policy->monitor.inbound,
		.inbound_outside = plan->policy->monitor.inbound_outside,
		.inbound_any = plan->policy->monitor.inbound_any,
		.inbound_on_loopback = plan->policy->sandbox,
	};
	const int fds[GATEWAY_FD_COUNT] = {
		[GATEWAY_FD_INIT] = creation->init->task.pidfd,
		[GATEWAY_FD_PRIVATE_NETWORK] = private_network,
		[GATEWAY_FD_OUTER_NETWORK] = outer_network,
		[GATEWAY_FD_USER_NAMESPACE] = user_namespace,
		[GATEWAY_FD_RESOLV_CONF] = resolv_conf,
		[GATEWAY_FD_HOSTS] = hosts,
		[GATEWAY_FD_PROXY] = proxy,
		[GATEWAY_FD_TLS_PROXY] = creation->to_tls_proxy,
	};
	struct helper_call call = {
		.program = creation->programs.gateway,
		.name = GATEWAY_NAME,
		.label = creation->container->state.id,
		.schema = &gateway_request_schema,
		.request = &request,
		.fds = fds,
		.fd_count = ARRAY_SIZE(fds),
	};

	TRY(helper_start(&call, &creation->helpers->gateway, events, err));
	return helper_await(GATEWAY_NAME, *events, err);
}

/* Nothing has run in the container yet, so the path still leads to what we mounted. */
static int open_scratch(const struct policy *policy, const struct child *init)
{
	if (!policy->monitor.reports || policy->scratch.directories.count == 0 || policy->box.directory)
		return -1;

	_cleanup_(root_close) struct root root = { .fd = procfs_follow(text_format("%d", init->task.pid),
								       "root", O_PATH) };

	return root.fd < 0 ? -1 : root_resolve(&root, policy->scratch.directories.items[0], O_DIRECTORY);
}

int helpers_complete(struct creation *creation, struct error *err)
{
	const struct policy *policy = &creation->decision.policy;
	const struct monitor_client *monitor = &creation->init->monitor;

	if (!policy_needs_monitor(policy))
		return 0;
	TRY(helper_await(MONITOR_NAME, monitor->socket, err));

	_cleanup_close_ int scratch = open_scratch(policy, creation->init), events = -1;

	if (scratch >= 0)
		TRY(monitor_tell(monitor, MONITOR_SCRATCH, 0, scratch, err));
	if (!policy_needs_gateway(policy))
		return 0;
	TRY(start_gateway(creation, &events, err));
	if (creation->tls_proxy_events >= 0) {
		TRY(monitor_tell(monitor, MONITOR_TLS_PROXY, 0, creation->helpers->tls_proxy.pidfd, err));
		TRY(monitor_tell(monitor, MONITOR_TLS_PROXY_EVENTS, 0, creation->tls_proxy_events, err));
	}
	TRY(monitor_tell(monitor, MONITOR_GATEWAY, 0, creation->helpers->gateway.pidfd, err));
	return monitor_tell(monitor, MONITOR_GATEWAY_EVENTS, 0, events, err);
}
