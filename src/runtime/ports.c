#include "runtime/ports.h"

#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "libocispec/fields.h"
#include "policy/config/namespace_types.h"
#include "protocol/gateway_messages.h"
#include "runtime/audit.h"
#include "sys/channel.h"
#include "sys/helper.h"
#include "sys/helper_files.h"
#include "sys/procfs.h"

#define PORTS_FILE "ports.json"
#define PORTS_FORMAT 1

struct forward {
	uint32_t port, host_port;
	uint32_t pid; /* of its gateway */
	uint64_t start_time;
};

struct forwards {
	uint32_t format;
	OCI_LIST(struct forward) list;
};

static const struct field forward_fields[] = {
	FIELD_UINT32(struct forward, port, "port", REQUIRED),
	FIELD_UINT32(struct forward, host_port, "hostPort", REQUIRED),
	FIELD_UINT32(struct forward, pid, "pid", REQUIRED),
	FIELD_UINT64(struct forward, start_time, "startTime", REQUIRED),
	FIELD_END,
};
static const struct schema forward_schema = SCHEMA(struct forward, forward_fields);

static const struct field forwards_fields[] = {
	FIELD_UINT32(struct forwards, format, "format", REQUIRED),
	FIELD_LIST(struct forwards, list, "ports", OPTIONAL, forward),
	FIELD_END,
};
static const struct schema forwards_schema = SCHEMA(struct forwards, forwards_fields);

/* Without those whose gateway has died. */
static int load_forwards(const struct container *container, struct forwards *live, struct error *err)
{
	struct forwards saved = { 0 };
	struct json *root;
	int result = file_load_json(container->dir, PORTS_FILE, 0, &root, err);

	if (result < 0)
		return result == -ENOENT ? 0 : result;
	TRY(document_check_format(PORTS_FILE, root, PORTS_FORMAT, err));
	TRY(document_decode(&forwards_schema, PORTS_FILE, root, &saved, err));
	FOR_EACH (forward, saved.list) {
		_cleanup_close_ int gateway = task_open((pid_t)forward->pid, forward->start_time);

		if (gateway != -ESRCH)
			LIST_APPEND(live->list, *forward);
	}
	return 0;
}

static int save_forwards(const struct container *container, const struct forwards *forwards,
			 struct error *err)
{
	const char *text = document_print(document_encode(&forwards_schema, forwards), 0);
	int result = file_replace(container->dir, PORTS_FILE, text, strlen(text), 0600);

	return result < 0 ? fail_code(err, result, "cannot write " PORTS_FILE) : 0;
}

static int open_user_namespace(const struct state *state, int *fd, struct error *err)
{
	*fd = procfs_follow(text_format("%u/ns", state->pid), "user", O_RDONLY);
	if (*fd == -ENOENT)
		return fail(err, ESRCH, "container not running");
	return *fd < 0 ? fail_code(err, *fd, "cannot open the user namespace") : 0;
}

static int start_gateway(const struct state *state, const struct policy *policy, struct forward *forward,
			 struct task *gateway, struct error *err)
{
	_cleanup_close_ int program = -1, init = -1, user_namespace = -1, network = -1, channel = -1;
	_cleanup_(message_close) struct message ready = MESSAGE_INIT;

	TRY(helper_open("gateway", &program, err));
	TRY(container_open_init(state, &init, err));
	if (config_namespace(&policy->config, NAMESPACE_USER))
		TRY(open_user_namespace(state, &user_namespace, err));
	/* This also sees that init still lives, so that the user namespace was its own. */
	TRY(container_open_private_network(state, &network, err));

	struct gateway_request request = { .forwarded_port = forward->port };
	int fds[GATEWAY_FD_COUNT] = { [0 ... GATEWAY_FD_COUNT - 1] = -1 };
	struct helper_call call = {
		.program = program,
		.name = GATEWAY_NAME,
		.label = state->id,
		.schema = &gateway_request_schema,
		.request = &request,
		.fds = fds,
		.fd_count = ARRAY_SIZE(fds),
	};

	fds[GATEWAY_FD_INIT] = init;
	fds[GATEWAY_FD_PRIVATE_NETWORK] = network;
	fds[GATEWAY_FD_USER_NAMESPACE] = user_namespace;
	TRY(helper_start(&call, gateway, &channel, err));
	TRY(channel_receive(channel, &ready, err));
	if (ready.type != MESSAGE_PROCEED || task_start_time(gateway->pid, &forward->start_time) < 0)
		return fail(err, ECHILD, GATEWAY_NAME " died during set-up");
	forward->host_port = (uint32_t)ready.value;
	forward->pid = (uint32_t)gateway->pid;
	return 0;
}

/* 0 if there is none yet. */
static uint32_t find_host_port(const struct policy *policy, const struct forwards *forwards, uint32_t port)
{
	if (!policy->private_network)
		return port;
	for (size_t i = 0; i < policy->monitor.inbound.count && i < policy->monitor.inbound_outside.count;
	     i++)
		if (policy->monitor.inbound.items[i] == port)
			return policy->monitor.inbound_outside.items[i];
	FOR_EACH (forward, forwards->list)
		if (forward->port == port)
			return forward->host_port;
	return 0;
}

static void log_forward(const struct policy *policy, const char *id, const struct forward *forward)
{
	struct json *details = json_new(JSON_OBJECT);

	json_append(details, "port", json_uint(forward->port));
	json_append(details, "host_port", json_uint(forward->host_port));
	audit_afterwards(policy, id, "port", details);
}

int container_forward_port(const struct container *container, uint16_t port, uint16_t *host_port,
			   struct error *err)
{
	/* Only a gateway that has been recorded stays. */
	_cleanup_(task_end) struct task gateway = TASK_INIT;
	struct forwards forwards = { .format = PORTS_FORMAT };
	struct forward forward = { .port = port };
	struct policy policy;

	TRY(container_load_policy(container, &policy, err));
	TRY(load_forwards(container, &forwards, err));
	*host_port = (uint16_t)find_host_port(&policy, &forwards, port);
	if (*host_port != 0)
		return 0;
	if (policy_has_wall_proxy(&policy) && !policy.wall_uses_host_network)
		return fail(
			err, ENOTSUP,
			"this box's loopback is behind its wall, out of the host's reach; make the box with "
			"--inbound %u",
			port);
	if (forwards.list.count >= MOST_FORWARDED_PORTS)
		return fail(err, E2BIG,
			    "%d ports are forwarded already, which is the limit; `box stop` closes them",
			    MOST_FORWARDED_PORTS);
	TRY(start_gateway(&container->state, &policy, &forward, &gateway, err));
	LIST_APPEND(forwards.list, forward);
	TRY(save_forwards(container, &forwards, err));
	task_close(&gateway);
	log_forward(&policy, container->state.id, &forward);
	*host_port = (uint16_t)forward.host_port;
	return 0;
}
