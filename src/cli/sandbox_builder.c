#include "cli/sandbox_builder.h"

#include "host/host.h"
#include "protocol/sandbox_messages.h"
#include "runtime/runtime.h"
#include "sys/helper.h"

static int receive_request(struct sandbox_request *request, int *fds, struct error *err)
{
	_cleanup_(message_close) struct message message = MESSAGE_INIT;

	TRY(helper_receive("agentbox", NULL, NULL, NULL, 0, err));
	TRY(channel_receive(HELPER_CHANNEL, &message, err));
	while (message.type == SANDBOX_DESCRIPTOR && (unsigned)message.value < SANDBOX_FD_COUNT) {
		fds[message.value] = fd_take(&message.fd);
		TRY(channel_receive(HELPER_CHANNEL, &message, err));
	}
	TRY(message_check(&message, SANDBOX_REQUEST, err));
	return document_from_fd(message.fd, "a sandbox's request", &sandbox_request_schema, request, err);
}

/* The container inherits ours. We log through another descriptor, so these carry only the command's bytes. */
static int take_streams(int *fds, struct error *err)
{
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		if (dup2(fds[SANDBOX_FD_STDIN + stream], stream) < 0)
			return fail_errno(err, "cannot pass on descriptor %d", stream);
		fd_close(&fds[SANDBOX_FD_STDIN + stream]);
	}
	return 0;
}

/* This needs no sealed copy of the runtime: our child becomes init before any of the workload runs. */
static int build(struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	_cleanup_(helpers_close) struct helpers helpers = HELPERS_INIT;
	_cleanup_(child_close) struct child init = CHILD_INIT;
	struct sandbox_request sandbox = { 0 };
	int fds[] = { [0 ... SANDBOX_FD_COUNT - 1] = -1 };
	struct profile profile;

	TRY(receive_request(&sandbox, fds, err));
	log_adopt(&sandbox.log, fds[SANDBOX_FD_LOG]);
	TRY(take_streams(fds, err));
	TRY(host_adopt_session_variables(sandbox.environment, err));
	TRY(profile_from_json(sandbox.profile, &profile, err));
	profile.settings.proxy = sandbox.proxy;

	struct create_request request = {
		.what = {
			.state_root = sandbox.state_root,
			.id = sandbox.id,
			.bundle = "/",
			.config = &sandbox.config,
			.profile = &profile,
			.caller.layout = &sandbox.layout,
			.cgroup_choice = (enum cgroup_choice)sandbox.cgroup_choice,
		},
		.starts_at_once = true,
		.owner = { .connection = fds[SANDBOX_FD_OWNER], .pidfd = fds[SANDBOX_FD_OWNER_PIDFD], .box = fds[SANDBOX_FD_BOX],
			   .secret_files = fds[SANDBOX_FD_SECRETS] },
	};

	TRY(container_create(&request, &container, &init, &helpers, err));

	int result =
		(init.terminal < 0 ? 0 : channel_post(HELPER_CHANNEL, SANDBOX_TERMINAL, 0, init.terminal))
			?: channel_post(HELPER_CHANNEL, SANDBOX_BUILT, 0, helpers.monitor.pidfd);

	/* If the owner has gone, the monitor sees that too, and removes the sandbox. */
	return result < 0 ? fail_code(err, result, "cannot hand the sandbox over") : 0;
}

int sandbox_builder_main(void)
{
	struct error err;

	return build(&err) < 0 ? helper_give_up(&err) : 0;
}
