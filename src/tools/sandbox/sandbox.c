#include "tools/sandbox/sandbox.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/log.h"
#include "command/foreground.h"
#include "sys/syscalls.h"
#include "tools/sandbox/layout.h"
#include "tools/sandbox/session.h"

#define BACKSTOP_GRACE_US 1000000

static void attendance_close(struct attendance *attendance)
{
	fd_close(&attendance->signals);
	fd_close(&attendance->statuses);
	fd_close(&attendance->caller);
}

/* With a pipe at either end, making the terminal raw would take it from the rest of the pipeline. */
static bool is_interactive(const struct sandbox_request *request)
{
	return !request->captures && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static int watch_caller(struct attendance *attendance, struct error *err)
{
	pid_t parent = getppid();

	/* 0: it is outside our pid namespace. */
	if (parent == 0)
		return 0;
	attendance->caller = sys_pidfd_open(parent);
	if (attendance->caller < 0 || getppid() != parent)
		return fail_code(err, attendance->caller < 0 ? errno : ESRCH,
				 "cannot watch the calling process");
	return 0;
}

static int describe(const struct sandbox_request *request, struct create_request *create, struct error *err)
{
	struct oci_config *config = NEW(struct oci_config);
	struct sandboxing *sandboxing = NEW(struct sandboxing);
	uint64_t tag;
	int result = directory_make_all(request->state_root, S_ISVTX | 0700);

	if (!request->profile->hardened)
		return fail(err, EINVAL, "sandbox needs a hardened profile, and \"%s\" is not one",
			    request->profile->name);
	if (result < 0)
		return fail_code(err, result, "cannot make the state directory %s", request->state_root);
	if (getrandom(&tag, sizeof(tag), GRND_INSECURE) < 0)
		return fail_errno(err, "cannot choose an id");
	TRY(layout_make(request, config, &sandboxing->root, err));
	config->process.terminal = is_interactive(request);
	*create = (struct create_request){
		.what = {
			.state_root = request->state_root,
			.id = text_format("sandbox-%016" PRIx64, tag),
			.bundle = "/",
			.config = config,
			.profile = request->profile,
			.cgroup_choice = request->cgroup_choice,
		},
		.starts_at_once = true,
		.sandboxing = sandboxing,
	};
	return 0;
}

static int start(const struct sandbox_request *request, struct container *container,
		 struct attendance *attendance, struct error *err)
{
	struct create_request create;
	int ends[2];

	TRY(describe(request, &create, err));
	TRY(watch_caller(attendance, err));
	TRY(foreground_begin(false, &attendance->signals, err));
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail_errno(err, "cannot make a pipe");

	_cleanup_close_ int status_writer = create.sandboxing->statuses = ends[1];

	attendance->statuses = ends[0];
	TRY(stdin_forwarder_begin(attendance->forwarder, err));
	if (request->captures)
		TRY(capture_begin(attendance->capture, err));

	int result = container_create(&create, container, attendance->init, err);
	const char *remedy = result == -ENOENT && text_after(err->message, "exec: ") && !request->image
				     ? layout_suggest_mount(create.what.config, request->command.items[0])
				     : NULL;

	capture_restore_streams(attendance->capture);
	return remedy ? fail(err, ENOENT, "%s; the host has it: add %s", text_copy(err->message), remedy)
		      : result;
}

static int run(const struct sandbox_request *request, struct report *report, struct error *err)
{
	const struct settings *settings = &request->profile->settings;
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	_cleanup_(capture_close) struct capture capture = CAPTURE_INIT;
	_cleanup_(stdin_forwarder_close) struct stdin_forwarder forwarder = STDIN_FORWARDER_INIT;
	_cleanup_(child_close) struct child init = CHILD_INIT;
	_cleanup_(attendance_close) struct attendance attendance = { &container, &init, &capture, &forwarder,
								     -1,         -1,    -1 };
	int64_t began = monotonic_us();

	capture.streams = (struct builder *)report->streams;
	capture.limit = settings->max_output;
	TRY(start(request, &container, &attendance, err));

	int64_t started = init.released_us;

	if (settings->timeout && settings->timeout < INT32_MAX)
		attendance.backstop_us = started + (int64_t)settings->timeout * 1000 + BACKSTOP_GRACE_US;
	attendance.needs_supervisor = settings->timeout || settings->cpu_time;

	int status = attend(&attendance, err);
	int64_t ended = monotonic_us();
	struct error late;

	container_report_exit(&container, status);
	if (container_finish(&container, &init, &late) < 0)
		log_warning("%s; run `agentbox delete --force %s`", late.message, container.state.id);
	TRY(status);
	if (capture.truncated)
		outcome_deny(init.outcome, DENIAL_LIMIT, "max-output", NULL, 1);
	if (!init.outcome->figures[CGROUP_CPU_USEC].set)
		init.outcome->figures[CGROUP_CPU_USEC] = attendance.reaped_cpu_us;
	*report = (struct report){
		.outcome = init.outcome,
		.wait_status = OCI_INT(status),
		.streams = report->streams,
		.setup_us = OCI_INT(started - began),
		.execution_us = OCI_INT(ended - started),
		.teardown_us = OCI_INT(monotonic_us() - ended),
	};
	return 0;
}

struct report sandbox_failure(bool captures, const struct error *failure)
{
	static struct outcome nothing;

	return (struct report){
		.outcome = &nothing,
		.not_started = failure,
		.streams = captures ? NEW_ARRAY(struct builder, CAPTURED_STREAMS) : NULL,
		.execution_us = OCI_INT(0),
	};
}

struct report sandbox_run(const struct sandbox_request *request, struct error *err)
{
	struct report failed = sandbox_failure(request->captures, err), report = failed;

	return run(request, &report, err) < 0 ? failed : report;
}
