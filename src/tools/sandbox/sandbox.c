#include "tools/sandbox/sandbox.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/list.h"
#include "command/foreground.h"
#include "policy/isolation/walls.h"
#include "sys/syscalls.h"
#include "tools/data.h"
#include "tools/sandbox/advice.h"
#include "tools/sandbox/builder.h"
#include "tools/sandbox/sandbox_config.h"
#include "tools/sandbox/session.h"

#define ID_PREFIX "sandbox-"
#define MONITOR_EXIT_TIMEOUT_MS 1000

bool is_interactive(bool captures)
{
	return !captures && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

int sandbox_check_ready(const char *state_root, const struct profile *profile, struct error *err)
{
	int result = directory_make_all(state_root, S_ISVTX | 0700);

	if (!profile->hardened)
		return fail(err, EINVAL, "sandbox needs a hardened profile, and \"%s\" is not one",
			    profile->name);
	return result < 0 ? fail_code(err, result, "cannot make the state directory %s", state_root) : 0;
}

static int describe(const struct sandbox_options *options, struct sandbox_config *made,
		    struct sandbox_request *request, struct error *err)
{
	const char *tag;

	TRY(random_tag(&tag, err));
	TRY(sandbox_config_make(options, made, err));
	*request = (struct sandbox_request){
		.config = made->config,
		.layout = made->layout,
		.state_root = options->state_root,
		.id = text_format(ID_PREFIX "%s", tag),
		.cgroup_choice = options->cgroup_choice,
	};
	request->config.process.terminal = is_interactive(options->captures);
	return 0;
}

static int order_build(const struct sandbox_options *options, struct sandbox_request *request,
		       struct session *session, struct build *build, struct error *err)
{
	_cleanup_close_ int monitors_end = -1, out = -1, errors = -1, self = sys_pidfd_open(getpid());

	if (self < 0)
		return fail_errno(err, "cannot open a pidfd");
	TRY(channel_make(&session->monitor, &monitors_end, err));
	if (options->captures)
		TRY(capture_begin(session->capture, &out, &errors, err));
	else
		TRY(output_forwarder_begin(&session->output, options->profile, err));

	int fds[SANDBOX_FD_COUNT] = {
		[SANDBOX_FD_STDIN] = session->input.reader >= 0 ? session->input.reader : STDIN_FILENO,
		[SANDBOX_FD_STDOUT] =
			options->captures ? out : output_forwarder_stream(&session->output, STDOUT_FILENO),
		[SANDBOX_FD_STDERR] =
			options->captures ? errors : output_forwarder_stream(&session->output, STDERR_FILENO),
		[SANDBOX_FD_OWNER] = monitors_end,
		[SANDBOX_FD_OWNER_PIDFD] = self,
		[SANDBOX_FD_BOX] = -1,
	};

	return build_order(build, request, fds, err);
}

static int start_command(const struct session *session, struct error *err)
{
	int result = channel_post(session->monitor, MONITOR_RUN, 0, -1);

	if (result < 0 && !channel_was_closed(result))
		return fail_code(err, result, "cannot reach the sandbox's monitor");
	return 0;
}

static void remove_sandbox(const char *state_root, const char *id)
{
	struct error err;

	if (container_delete(state_root, id, true, &err) < 0)
		log_warning("%s; run `agentbox delete --force %s`", err.message, id);
}

/* A sandbox's monitor removes it. This is for those whose monitor and owner were both killed. */
static void remove_abandoned(const char *state_root)
{
	struct error err;
	oci_strings ids;

	if (container_list_ids(state_root, &ids, &err) < 0)
		return;
	FOR_EACH (id, ids)
		if (text_after(*id, ID_PREFIX) && container_delete_abandoned(state_root, *id, &err) < 0)
			log_warning("%s; run `agentbox delete --force %s`", err.message, *id);
}

/* As a subreaper we have become the parent of init and the helpers, of which the monitor exits last. */
static void reap_children(struct task *builder, int monitor_pidfd)
{
	task_reap(builder);
	if (monitor_pidfd >= 0)
		(void)!fd_wait(monitor_pidfd, POLLIN, MONITOR_EXIT_TIMEOUT_MS);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
}

/* Init can only tell an errno. What we killed had started, whatever init says. */
static int check_started(const struct outcome *outcome, const char *program, struct error *err)
{
	if (outcome->kill_reason != KILLED_NOT)
		return 0;
	if (outcome->start_error)
		return fail_code(err, (int)outcome->start_error,
				 "cannot start the command beside the sandbox's init");
	if (outcome->exec_error)
		return fail_as(err, ERROR_EXEC,
			       fail_code(err, (int)outcome->exec_error, "exec: \"%s\"", program));
	return 0;
}

/* Before the command starts, so that a person can still stop it. */
static void warn_of_surprises(const struct sandbox_options *options, const struct session *session,
			      struct sandbox_config *made, struct sandbox_result *result)
{
	if (options->profile->settings.isolation != ISOLATION_WASM)
		advise_on_programs(options, made, &result->report.advice);
	if (wall_name_warning(options->profile))
		sandbox_config_warn(made, "other-isolation", wall_name_warning(options->profile));
	if (session->input.is_pipe)
		sandbox_config_warn(made, "stdin-is-pipe", STDIN_IS_PIPE_TEXT);
	FOR_EACH (warning, made->warnings)
		if (!options->captures) {
			log_warning("%s", warning->text);
			LIST_APPEND(result->told, warning->text);
		}
}

static int run(const struct sandbox_options *options, struct sandbox_config *made,
	       struct sandbox_result *result, struct error *err)
{
	struct sandbox_request request;
	_cleanup_(session_close) struct session session = SESSION_INIT;
	_cleanup_(build_close) struct build build = BUILD_INIT(options->runtime, options->profile);
	struct report *report = &result->report;
	int64_t began = monotonic_us();

	session.capture = &result->capture;
	TRY(sandbox_check_ready(options->state_root, options->profile, err));
	TRY(build_start(&build, err));
	TRY(describe(options, made, &request, err));
	TRY(stdin_forwarder_begin(&session.input, err));
	TRY(session_watch_caller(&session, err));
	TRY(foreground_take_signals(true, &session.signals, err));
	TRY(order_build(options, &request, &session, &build, err));
	warn_of_surprises(options, &session, made, result);
	remove_abandoned(options->state_root);

	int status = build_await(&build, &session.terminal, &session.monitor_pidfd, err);

	report->setup_us = OCI_INT(monotonic_us() - began);
	status = status ?: start_command(&session, err) ?: session_run(&session, &report->outcome, &result->interrupt, err);
	/* Without the monitor's report, nothing says that the sandbox has been killed and removed. */
	fd_close(&session.monitor);
	if (!session.has_report) {
		task_reap(&build.task);
		remove_sandbox(options->state_root, request.id);
	}
	reap_children(&build.task, session.monitor_pidfd);
	return status ?: output_forwarder_finish(&session.output, err);
}

void sandbox_failed(bool captures, struct sandbox_result *result)
{
	result->report = (struct report){
		.outcome.execution_us = OCI_INT(0),
		.not_started = &result->failure,
		.streams = captures ? NEW_ARRAY(struct captured_stream, CAPTURED_STREAMS) : NULL,
	};
}

void sandbox_add_output(bool captures, struct sandbox_result *result)
{
	result->report.streams = captures ? result->capture.streams : NULL;
	if (result->capture.truncated)
		outcome_deny(&result->report.outcome,
			     (struct denial_count){ .kind = DENIAL_LIMIT, .name = "max-output", .count = 1 });
}

/* The advice on a command that could not be found is part of the one line that says so. */
static void join_advice(const struct report *report, struct error *err)
{
	if (err->type == ERROR_EXEC && err->code == ENOENT && report->advice.count > 0) {
		error_set(err, ENOENT, "%s; %s", text_copy(err->message), *report->advice.items);
		err->type = ERROR_EXEC;
	}
}

static void advise_on_failure(const struct sandbox_options *options, const struct sandbox_config *made,
			      struct report *report)
{
	advise_on_workspace(options, made, &report->advice);
	advise_on_denials(&options->profile->settings, &report->outcome, &report->advice);
	advise_on_network(options, &report->outcome, &report->advice);
}

void sandbox_run(const struct sandbox_options *options, struct sandbox_result *result)
{
	struct sandbox_config made = { 0 };
	struct report *report = &result->report;
	struct error *err = &result->failure;

	result->capture = CAPTURE_INIT;
	result->capture.limit = options->profile->settings.max_output;
	if (run(options, &made, result, err) < 0) {
		oci_strings advice = err->type == ERROR_EXEC ? report->advice : (oci_strings){ 0 };

		sandbox_failed(options->captures, result);
		report->advice = advice;
	} else {
		sandbox_add_output(options->captures, result);
		/* The rest of the report stays, as a workload that has taken init over could claim this. */
		if (check_started(&report->outcome, options->command.items[0], err) < 0)
			report->not_started = err;
	}
	FOR_EACH (warning, made.warnings)
		LIST_APPEND(report->outcome.warnings, *warning);
	if (report->not_started)
		join_advice(report, err);
	else if (report_exit_code(report) != 0)
		advise_on_failure(options, &made, report);
}
