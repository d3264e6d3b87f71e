#include "tools/sandbox/builder.h"

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "host/secret_sources.h"
#include "policy/config/proxy.h"
#include "sys/file.h"
#include "sys/helper.h"
#include "sys/helper_files.h"
#include "tools/sandbox/apparmor.h"

static int open_builder(const struct build *build, int *program, struct error *err)
{
	if (!apparmor_restricts_caller())
		return helper_open_at(build->runtime, "runtime", program, err);
	TRY(apparmor_check_profile(build->profile, err));
	return helper_open_for(build->runtime, "builder", program, err);
}

int build_start(struct build *build, struct error *err)
{
	_cleanup_close_ int program = -1;

	TRY(open_builder(build, &program, err));

	struct helper_call call = { .program = program,
				    .name = "agentbox",
				    .label = SANDBOX_BUILDER_ARGUMENT };

	TRY(helper_start(&call, &build->task, &build->channel, err));
	task_move_to_other_cpu(build->task.pid);
	return 0;
}

static int post_request(int channel, const struct sandbox_request *request, const int *fds)
{
	_cleanup_close_ int document = document_to_fd(&sandbox_request_schema, request);

	TRY(document);
	for (int i = 0; i < SANDBOX_FD_COUNT; i++)
		if (fds[i] >= 0)
			TRY(channel_post(channel, SANDBOX_DESCRIPTOR, i, fds[i]));
	return channel_post(channel, SANDBOX_REQUEST, 0, document);
}

int build_order(struct build *build, struct sandbox_request *request, int fds[SANDBOX_FD_COUNT],
		struct error *err)
{
	oci_strings for_proxy = build->profile->settings.proxy ? proxy_variables() : (oci_strings){ 0 };
	_cleanup_close_ int secret_files = -1;

	if (request->layout.secrets.count > 0)
		TRY(secrets_open(request->layout.secrets, &secret_files, err));
	fds[SANDBOX_FD_SECRETS] = secret_files;
	request->profile = profile_to_json(build->profile);
	request->proxy = build->profile->settings.proxy;
	request->environment = host_session_variables();
	FOR_EACH (variable, for_proxy)
		LIST_APPEND(request->environment, *variable);
	fds[SANDBOX_FD_LOG] = log_describe(&request->log);

	int result = post_request(build->channel, request, fds);

	/* If the runtime has gone, build_await tells why. */
	if (result < 0 && !channel_was_closed(result))
		return fail_code(err, result, "cannot send the runtime its request");
	build->is_ordered = true;
	return 0;
}

/* Without the profile, the kernel denies the user namespace, or whichever step first uses a capability. */
static int blame_apparmor(const struct build *build, struct error *err)
{
	if (err->type != ERROR_FAILURE || (err->code != EPERM && err->code != EACCES) ||
	    !apparmor_restricts_caller() || apparmor_confines_builder(build->task.pid))
		return error_result(err);
	return fail(err, err->code, APPARMOR_PROFILE_MISSING " (%.300s); %s", text_copy(err->message),
		    apparmor_remedy(build->runtime));
}

static int hear(int channel, int *terminal, int *monitor_pidfd, struct error *err)
{
	_cleanup_(message_close) struct message message = MESSAGE_INIT;

	TRY(channel_receive(channel, &message, err));
	if (message.type == SANDBOX_TERMINAL) {
		*terminal = fd_take(&message.fd);
		TRY(channel_receive(channel, &message, err));
	}
	if (message.type != SANDBOX_BUILT)
		return fail(err, ECHILD, "the runtime died while it built the sandbox");
	*monitor_pidfd = fd_take(&message.fd);
	return 0;
}

int build_await(const struct build *build, int *terminal, int *monitor_pidfd, struct error *err)
{
	return hear(build->channel, terminal, monitor_pidfd, err) < 0 ? blame_apparmor(build, err) : 0;
}

void build_close(struct build *build)
{
	fd_close(&build->channel);
	if (!build->is_ordered)
		task_end(&build->task);
	task_close(&build->task);
}
