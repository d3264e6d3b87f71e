/* Puts the relay and the dialer each in its network, and confines them. */
#include "protocol/gateway_messages.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/log.h"
#include "gateway/confine.h"
#include "gateway/dialer.h"
#include "gateway/relay.h"
#include "host/host.h"
#include "sys/channel.h"
#include "sys/file.h"

/* Two for each connection, with room for the listeners. */
#define WANTED_DESCRIPTORS (3 * MOST_CONNECTIONS)

#define EXIT_TIMEOUT_MS 2000

struct setup {
	const struct gateway_request *request;
	struct relay relay;
	struct task dialer;
	bool real_root;
};

static int await_ready(int channel, struct error *err)
{
	_cleanup_(message_close) struct message message = MESSAGE_INIT;

	TRY(channel_receive(channel, &message, err));
	return message.type == MESSAGE_PROCEED ? 0 : fail(err, ECHILD, "the gateway died during set-up");
}

/* There is no way back from the user namespace, so it is entered only when nothing else will do. */
static int enter_network(int network, int user_namespace, struct error *err)
{
	if (setns(network, CLONE_NEWNET) == 0 ||
	    (errno == EPERM && user_namespace >= 0 && setns(user_namespace, CLONE_NEWUSER) == 0 &&
	     setns(network, CLONE_NEWNET) == 0))
		return 0;
	return fail_errno(err, "the gateway cannot enter the container's network");
}

/* `fd` is -1 for a file that is not there. */
static int open_name_file(const char *path, int *fd, struct error *err)
{
	*fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY) : -1;
	return path && *fd < 0 && errno != ENOENT ? fail_errno(err, "allow-hosts: cannot open %s", path) : 0;
}

static int prepare_dialer(const struct setup *setup, int link, struct error *err)
{
	int resolv_conf, hosts;

	if (fds_close_except(0, &link, 1) < 0)
		return fail_errno(err, "the gateway cannot close its descriptors");
	TRY(open_name_file(setup->request->resolv_conf, &resolv_conf, err));
	TRY(open_name_file(setup->request->hosts, &hosts, err));
	if (chdir("/") < 0)
		return fail_errno(err, "the gateway cannot leave its directory");
	TRY(dialer_open(link, setup->relay.rules, resolv_conf, hosts, err));
	TRY(gateway_confine("agentbox-dialer", JOB_CONNECT | JOB_RESOLVE, setup->real_root, err));
	return channel_proceed(link, err);
}

static int start_dialer(struct setup *setup, struct error *err)
{
	_cleanup_close_ int link = -1;

	TRY(channel_make(&setup->relay.dialer, &link, err));
	TRY(task_clone(0, -1, &setup->dialer, err));
	if (setup->dialer.pid == 0) {
		if (prepare_dialer(setup, link, err) < 0)
			channel_send_error(link, err);
		else
			dialer_run();
		_exit(0);
	}
	task_close(&setup->dialer);
	return 0;
}

static void raise_file_limit(void)
{
	struct rlimit files = { WANTED_DESCRIPTORS, WANTED_DESCRIPTORS };

	if (setrlimit(RLIMIT_NOFILE, &files) < 0 && getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static int leave_caller(const struct setup *setup, struct error *err)
{
	const struct gateway_request *request = setup->request;
	const int kept[] = { setup->relay.events, request->init_pidfd, request->private_network,
			     request->outer_network, request->user_namespace };

	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || setsid() < 0 ||
	    fds_close_except(0, kept, ARRAY_SIZE(kept)) < 0)
		return fail_errno(err, "the gateway cannot detach itself");
	signals_reset();
	signal(SIGPIPE, SIG_IGN);
	raise_file_limit();
	return 0;
}

static int prepare_relay(struct setup *setup, struct error *err)
{
	const struct gateway_request *request = setup->request;
	int namespaces[] = { request->private_network, request->outer_network, request->user_namespace };
	struct relay *relay = &setup->relay;
	bool outbound = relay->rules.count > 0;

	TRY(leave_caller(setup, err));
	if (request->outer_network >= 0)
		TRY(enter_network(request->outer_network, request->user_namespace, err));
	TRY(listeners_open_inbound(request, &relay->listeners, err));
	if (outbound)
		TRY(start_dialer(setup, err));
	TRY(enter_network(request->private_network, request->user_namespace, err));
	FOR_EACH_IN_ARRAY (namespace, namespaces)
		fd_close(namespace);
	if (outbound) {
		TRY(listeners_open_outbound(relay->rules, &relay->listeners, err));
		TRY(await_ready(relay->dialer, err));
	}
	if (chdir("/") < 0)
		return fail_errno(err, "the gateway cannot leave its directory");
	TRY(relay_open(relay, err));
	TRY(gateway_confine("agentbox-relay", JOB_RELAY | (request->inbound.count > 0 ? JOB_CONNECT : 0),
			    setup->real_root, err));
	return channel_proceed(relay->events, err);
}

static _Noreturn void be_relay(struct setup *setup, struct error *err)
{
	int result = prepare_relay(setup, err);

	if (result < 0)
		channel_send_error(setup->relay.events, err);
	else
		relay_run();
	fd_close(&setup->relay.dialer);
	if (setup->dialer.pid > 0 && task_wait(setup->dialer.pid) != 0)
		result = -ECHILD;
	_exit(result < 0);
}

void gateway_end(struct task *gateway)
{
	if (gateway->pid > 0 && fd_wait(gateway->pidfd, POLLIN, EXIT_TIMEOUT_MS) <= 0)
		log_debug("the gateway did not leave by itself");
	task_end(gateway);
}

int gateway_start(const struct gateway_request *request, struct task *gateway, int *events, struct error *err)
{
	struct setup setup = {
		.request = request,
		.relay = { .dialer = -1, .init_pidfd = request->init_pidfd },
		.real_root = !host_rootless(),
	};
	_cleanup_close_ int ours = -1;
	struct task relay = TASK_INIT;

	if (host_rules_parse(request->allow_hosts, &setup.relay.rules, err) < 0)
		return fail_within(err, "allow-hosts");
	TRY(channel_make(&ours, &setup.relay.events, err));

	int result = task_clone(0, -1, &relay, err);

	if (result == 0 && relay.pid == 0)
		be_relay(&setup, err);
	fd_close(&setup.relay.events);
	TRY(result);
	if (await_ready(ours, err) < 0) {
		/* Either way it leaves now, and reaps the dialer first. */
		fd_close(&ours);
		gateway_end(&relay);
		return error_result(err);
	}
	*gateway = relay;
	*events = fd_take(&ours);
	return 0;
}
