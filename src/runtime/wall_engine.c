/* Starts a wall's engine, as a child of the container's first process. */
#include "runtime/child_wall.h"

#include <limits.h>

#include "base/list.h"
#include "linux/walls/runsc.h"
#include "policy/profile/profile.h"
#include "sys/channel.h"
#include "sys/syscalls.h"

static int prepare_runsc(const struct child_context *context, int link, oci_strings *args, struct error *err)
{
	const struct policy *policy = context->policy;
	const struct settings *settings = &policy->profile->settings;
	const struct runsc runsc = {
		.init_program = context->wall->init_program,
		.procfs = context->wall->procfs,
		.link = link,
		.host_network = policy->wall_uses_host_network,
		.host_sockets = settings->allow_mounts.count > 0 || policy->service.notify_directory,
		.process = context->process.plan->spec,
		.capabilities = settings->capabilities,
	};

	return runsc_prepare(&runsc, &context->process, args, err);
}

/* runsc changes the owner of its streams, so they are only its log. A terminal's signals are not for it. */
static int detach(int log, struct error *err)
{
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		if (dup2(log, stream) < 0)
			return fail_errno(err, "cannot give it its log");
	if (setsid() < 0 || sys_close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_ON_EXEC) < 0)
		return fail_errno(err, "cannot detach it");
	return 0;
}

/* `program` is a descriptor, or AT_FDCWD for the first argument. `kept` ends with -1. */
static int run(int program, oci_strings args, const int *kept, struct error *err)
{
	for (; *kept >= 0; kept++)
		if (fcntl(*kept, F_SETFD, 0) < 0)
			return fail_errno(err, "cannot hand %s its descriptors", *args.items);
	syscall(SYS_execveat, program, program == AT_FDCWD ? *args.items : "", strings_to_vector(args),
		(char *[]){ NULL }, AT_EMPTY_PATH);
	return fail_errno(err, "cannot run %s", *args.items);
}

static int become_runsc(const struct child_context *context, int channel, int link, struct error *err)
{
	oci_strings args = { 0 };

	TRY(prepare_runsc(context, link, &args, err));
	TRY(child_load_filters(&context->wall->filters.engine, false, channel, err));
	return run(context->wall->engine_program, args, (const int[]){ link, -1 }, err);
}

static int become_qemu(const struct child_context *context, int channel, int virtiofsd, int link,
		       struct error *err)
{
	const struct microvm *vm = &context->wall->vm;
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

	/* It would type its stdin on the guest's console. */
	if (null < 0 || dup2(null, STDIN_FILENO) < 0)
		return fail_errno(err, "cannot open /dev/null");
	TRY(microvm_become_nobody(err));
	TRY(child_load_filters(&context->wall->filters.proxy, false, channel, err));
	return run(AT_FDCWD, qemu_command(context->policy, vm, virtiofsd, link),
		   (const int[]){ virtiofsd, link, vm->kernel, vm->initramfs, -1 }, err);
}

/* wall-proxy sees the end of this process, which becomes virtiofsd, and that of QEMU as the end of the link.
 */
static int become_microvm(const struct child_context *context, int channel, int link, struct error *err)
{
	struct task qemu = TASK_INIT;
	int listener = -1, connection = -1;

	TRY(microvm_enter(context->policy, &context->wall->vm, &context->process, context->wall->procfs,
			  err));
	TRY(microvm_connect(&listener, &connection, err));
	TRY(task_clone(0, -1, &qemu, err));
	if (qemu.pid == 0)
		return become_qemu(context, channel, connection, link, err);
	/* It holds each file open for as long as the guest remembers it. */
	fds_raise_limit(UINT_MAX);
	TRY(child_load_filters(&context->wall->filters.engine, false, channel, err));
	return run(AT_FDCWD, virtiofsd_command(context->policy, listener), (const int[]){ listener, -1 },
		   err);
}

static int become_engine(const struct child_context *context, int channel, int link, int log,
			 struct error *err)
{
	TRY(detach(log, err));
	return (context->policy->isolation == ISOLATION_MICROVM ? become_microvm
								: become_runsc)(context, channel, link, err);
}

int wall_engine_start(const struct child_context *context, int channel, int link, int log,
		      struct task *engine, struct error *err)
{
	_cleanup_close_ int errors = -1, its_end = -1;

	TRY(channel_make(&errors, &its_end, err));
	TRY(task_clone(0, -1, engine, err));
	if (engine->pid == 0) {
		if (become_engine(context, channel, link, log, err) < 0)
			channel_send_error(its_end, err);
		_exit(1);
	}
	fd_close(&its_end);
	if (channel_expect(errors, MESSAGE_CLOSED, NULL, err) < 0)
		return fail_within(err, "the isolation engine");
	return 0;
}
