#include "runtime/helpers.h"

#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "protocol/gateway_messages.h"
#include "runtime/audit.h"
#include "runtime/monitor_client.h"
#include "sys/procfs.h"
#include "sys/root.h"

/* The journal takes one datagram, so a command line cannot be of any length. */
#define LOGGED_ARGUMENT_BYTES (16 * KIB)

static bool wants_gateway(const struct monitor_policy *supervision)
{
	return supervision->allow_hosts.count > 0 || supervision->inbound.count > 0;
}

static bool is_needed(const struct monitor_policy *supervision)
{
	return supervision->timeout_ms || supervision->cpu_time_ms || supervision->reports ||
	       wants_gateway(supervision);
}

static int open_namespace(const struct child *init, enum namespace_index index, int *fd, struct error *err)
{
	*fd = procfs_follow(text_format("%d/ns", init->task.pid), namespace_types[index].file, O_RDONLY);
	return *fd < 0 ? fail_code(err, *fd, "cannot open the %s namespace", namespace_types[index].name) : 0;
}

/* The engine's own copy of a file such as /etc/hosts. The host's is right only for the host's network. */
static const char *engine_file(const struct plan *plan, int outer_network, const char *path)
{
	const struct mount_plan *mount = plan_find_bind(&plan->rootfs, path);

	return mount ? mount->source : outer_network < 0 ? path : NULL;
}

static int start_gateway(const struct create_request *request, const struct plan *plan, int engine_network,
			 const struct state *state, struct child *init, int *events, struct error *err)
{
	_cleanup_close_ int private_network = -1, decoy_network = -1, user_namespace = -1;

	TRY(container_open_private_network(state, &private_network, err));
	if (plan->has_decoy_network)
		TRY(open_namespace(init, NAMESPACE_NETWORK, &decoy_network, err));
	if (namespace_is_entered(&plan->namespaces, NAMESPACE_USER))
		TRY(open_namespace(init, NAMESPACE_USER, &user_namespace, err));

	int outer_network = plan->has_decoy_network ? decoy_network : engine_network;
	struct gateway_request gateway = {
		.allow_hosts = plan->policy->monitor.allow_hosts,
		.inbound = plan->policy->monitor.inbound,
		.private_network = private_network,
		.outer_network = outer_network,
		.user_namespace = user_namespace,
		.inbound_on_loopback = request->sandboxing != NULL,
		.resolv_conf = engine_file(plan, outer_network, "/etc/resolv.conf"),
		.hosts = engine_file(plan, outer_network, "/etc/hosts"),
		.init_pidfd = init->task.pidfd,
	};

	return gateway_start(&gateway, &init->gateway, events, err);
}

/* Nothing has run in the container yet, so the path still leads to what we mounted. */
static int open_scratch(const struct plan *plan, const struct child *init)
{
	const struct scratch *scratch = &plan->policy->scratch;

	if (!plan->policy->monitor.reports || scratch->directories.count == 0)
		return -1;

	_cleanup_(root_close) struct root root = { procfs_follow(text_format("%d", init->task.pid), "root",
								 O_PATH) };

	return root.fd < 0 ? -1 : root_resolve(&root, scratch->directories.items[0], O_DIRECTORY);
}

static void remove_abandoned(const struct container *container)
{
	struct error ignored;

	if (container_delete(container->state_root, container->state.id, true, &ignored) < 0)
		return; /* the state remains, for `delete --force` */
}

int supervision_begin(const struct create_request *request, const struct plan *plan,
		      struct container *container, struct child *init, struct error *err)
{
	struct state *state = &container->state;
	struct supervisor_request supervisor = {
		.container = container,
		.supervision = &plan->policy->monitor,
		.init_pidfd = init->task.pidfd,
		.attended = !request->attachment.detach,
		.abandon = request->sandboxing ? remove_abandoned : NULL,
	};

	if (!is_needed(supervisor.supervision))
		return 0;
	TRY(supervisor_start(&supervisor, &init->supervisor, &init->outcome, err));
	state->supervisor_pid = (uint32_t)init->supervisor.pid;

	int result = task_start_time(init->supervisor.pid, &state->supervisor_start_time);

	return result < 0 ? fail_code(err, result, "cannot examine the supervisor") : 0;
}

int supervision_complete(const struct create_request *request, const struct plan *plan, int engine_network,
			 const struct container *container, struct child *init, struct error *err)
{
	_cleanup_close_ int scratch = open_scratch(plan, init), events = -1;

	if (scratch >= 0)
		TRY(supervisor_tell(container, MESSAGE_SCRATCH, 0, scratch, err));
	if (!wants_gateway(&plan->policy->monitor))
		return 0;
	TRY(start_gateway(request, plan, engine_network, &container->state, init, &events, err));
	return supervisor_tell(container, MESSAGE_GATEWAY, 0, events, err);
}

void supervision_reap(struct child *init)
{
	task_end(&init->supervisor);
	gateway_end(&init->gateway);
}

int audit_create(const struct resolved *resolved, const char *id, struct error *err)
{
	const char *target = resolved->profile.settings.audit;
	struct error refusal;

	if (!target)
		return 0;

	struct json *details = json_new(JSON_OBJECT);
	bool refused = changes_check(&resolved->profile, resolved->rewritten.changes, &refusal) < 0;

	json_append(details, "profile", json_string(resolved->profile.name));
	json_append(details, "refused", json_bool(refused));
	json_append(details, "changes", changes_to_json(resolved->rewritten.changes));
	return audit_record(target, id, "create", details, err);
}

int audit_process(const struct state *state, const char *event, const struct oci_process *process,
		  struct error *err)
{
	size_t room = LOGGED_ARGUMENT_BYTES;

	if (!state->audit)
		return 0;

	struct json *details = json_new(JSON_OBJECT),
		    *args = json_append(details, "args", json_new(JSON_ARRAY));

	for (size_t i = 0; i < process->args.count && room > 0; i++) {
		size_t length = strnlen(process->args.items[i], room - 1);

		json_append(args, NULL, json_bytes(process->args.items[i], length));
		room -= length + 1;
	}
	json_append(details, "uid", json_uint(process->user.uid));
	json_append(details, "cwd", json_string(process->cwd));
	return audit_record(state->audit, state->id, event, details, err);
}
