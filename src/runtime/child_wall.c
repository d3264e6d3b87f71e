#include "runtime/child_wall.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/list.h"
#include "linux/rootfs/rootfs_steps.h"
#include "linux/walls/engine_root.h"
#include "policy/isolation/gvisor.h"
#include "sys/channel.h"
#include "sys/forked.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

/* Room for what the engine says when it fails. Code behind the wall may come to write there too. */
#define LOG_SIZE (16 * KIB)
/* An emulated machine on a busy host needs most of the first. */
#define START_SECONDS 120
#define KVM_START_SECONDS 30

int wall_take_host_files(const struct child_context *context, struct error *err)
{
	struct wall_launch *launch = context->wall;
	bool is_vm = context->policy->isolation == ISOLATION_MICROVM;

	/*
	 * A user namespace may mount a procfs only while it can see a whole one. runsc mounts its own in
	 * turn. virtiofsd keeps this one open, and may be the host's uid 0, so it must not find /proc/sys
	 * there.
	 */
	if (mount_new("proc", "proc", strings_split(is_vm ? "subset=pid" : "", " "), ATTRIBUTES_INERT,
		      &launch->procfs, err) < 0)
		return fail_within(err, "cannot mount a /proc for the isolation engine");
	return is_vm ? microvm_take_host_files(&context->policy->vm, &launch->vm, err) : 0;
}

/* As the user, and so in a process of its own. It reads the image, and runs nothing of it. */
static int write_request(const void *argument, int *fd, struct error *err)
{
	struct process process = *(const struct process *)argument;

	TRY(process_resolve(&process, err));
	*fd = init_request_write((struct init_request){ .has_terminal = process.plan->spec->terminal },
				 process.program, process.argv, process.envp);
	return *fd < 0 ? fail_code(err, *fd, "cannot write the request for " INIT_NAME) : 0;
}

int wall_prepare(struct child_context *context, int channel, int private_network, struct error *err)
{
	struct wall_launch *launch = context->wall;

	if (context->process.passed_fds > 0)
		return fail_as(err, ERROR_REFUSAL,
			       fail(err, EPERM,
				    "only the standard streams can cross this wall; drop --preserve-fds and "
				    "LISTEN_FDS, or choose another \"isolation\""));
	TRY(attributes_apply(context->process.plan, err));
	TRY(forked_call(write_request, &context->process, &launch->request, err));
	if (!context->plan)
		return 0;
	/* It will name its children by the container's pids. */
	procfs_adopt(launch->procfs);
	/* An ordinary user cannot otherwise open its namespaces. No process of the workload's can see it. */
	if (context->unprivileged_caller && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot change the dumpable flag");

	const int keep[] = { channel,
			     private_network,
			     context->start_socket,
			     context->init_stream.in,
			     context->init_stream.out,
			     context->process.user_namespace,
			     launch->proxy_program,
			     launch->socket,
			     launch->request,
			     launch->engine_program,
			     launch->init_program,
			     launch->procfs,
			     launch->vm.kernel,
			     launch->vm.initramfs,
			     launch->vm.kvm };
	__typeof__(launch->vm.host_trees) all = launch->vm.host_trees;

	LIST_UNSHARE(all);
	FOR_EACH_IN_ARRAY (fd, keep)
		LIST_APPEND(all, *fd);

	int result = fds_close_except(STDERR_FILENO + 1, all.items, all.count);

	return result < 0 ? fail_code(err, result, "cannot close the runtime's descriptors") : 0;
}

static struct wall_setup describe_process(const struct process_plan *plan)
{
	const struct oci_user *user = &plan->spec->user;
	const struct capability_sets *sets = &plan->capabilities;
	struct wall_setup setup = { .version = WALL_VERSION,
				    .uid = user->uid,
				    .gid = user->gid,
				    .group_count = (uint32_t)user->additional_gids.count,
				    .umask = process_umask(plan->spec),
				    .maps_ids = !engine_has_id(0),
				    .bounding = sets->bounding,
				    .effective = sets->effective,
				    .inheritable = sets->inheritable,
				    .permitted = sets->permitted,
				    .ambient = sets->ambient };

	FOR_EACH (limit, plan->rlimits) {
		setup.rlimits_set |= 1U << limit->resource;
		setup.rlimits[limit->resource][0] = limit->soft;
		setup.rlimits[limit->resource][1] = limit->hard;
	}
	return setup;
}

static int write_setup(const struct child_context *context, int *fd, struct error *err)
{
	const struct oci_process *spec = context->process.plan->spec;
	const struct filter *filters = context->wall->filters.inside;
	const char *cwd = context->process.has_no_program ? "/" : spec->cwd;
	struct wall_setup setup = describe_process(context->process.plan);
	struct builder bytes = { 0 };

	for (size_t i = 0; i < WALL_FILTERS; i++)
		setup.filter_lengths[i] = (uint32_t)filters[i].length;
	setup.last_filter_listens = (filters[WALL_FILTERS - 1].flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0;
	setup.start_seconds =
		context->policy->isolation == ISOLATION_MICROVM && !context->policy->vm.is_emulated
			? KVM_START_SECONDS
			: START_SECONDS;
	builder_add(&bytes, &setup, sizeof(setup));
	for (size_t i = 0; i < WALL_FILTERS; i++)
		if (filters[i].code)
			builder_add(&bytes, filters[i].code, filters[i].length * sizeof(*filters[i].code));
	FOR_EACH (gid, spec->user.additional_gids)
		builder_add(&bytes, gid, sizeof(*gid));
	builder_add(&bytes, cwd, strlen(cwd) + 1);
	*fd = memfd_create("setup", MFD_CLOEXEC);

	int result = *fd < 0 ? negative_errno() : fd_write_all(*fd, bytes.bytes, bytes.length);

	return result < 0 ? fail_code(err, result, "cannot describe the process for the agent") : 0;
}

/* The config's limits are set behind the wall. Without a pids cgroup, RLIMIT_NPROC also holds the engine. */
static int restrict_host_side(const struct child_context *context, struct error *err)
{
	struct process_plan plan = { .spec = context->process.plan->spec };
	const struct process host_side = { .plan = &plan, .hardened = true };
	struct rlimit own;

	FOR_EACH (limit, context->process.plan->rlimits)
		if (limit->resource == RLIMIT_NPROC &&
		    context->config->linux_.resources.pids.limit.value <= 0 &&
		    getrlimit(RLIMIT_NPROC, &own) == 0) {
			uint64_t most = MIN(gvisor_host_tasks(limit->hard), own.rlim_max);

			LIST_APPEND(plan.rlimits, (struct rlimit_plan){ .name = limit->name,
									.resource = RLIMIT_NPROC,
									.soft = most,
									.hard = most });
		}
	return process_restrict(&host_side, err);
}

static int start_engine(const struct child_context *context, int channel, int fds[WALL_FD_COUNT],
			struct error *err)
{
	int *log = &fds[WALL_FD_ENGINE_LOG], link[2];
	struct task engine = TASK_INIT;

	*log = memfd_create("log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (*log < 0 || ftruncate(*log, LOG_SIZE) < 0 ||
	    fcntl(*log, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, link) < 0)
		return fail_errno(err, "cannot make the descriptors of the isolation engine");
	TRY(wall_engine_start(context, channel, link[1], *log, &engine, err));
	fds[WALL_FD_LINK] = link[0];
	fds[WALL_FD_ENGINE_PIDFD] = engine.pidfd;
	return 0;
}

int wall_start(struct child_context *context, int *channel, struct error *err)
{
	const struct wall_launch *launch = context->wall;
	int fds[WALL_FD_COUNT] = { [0 ... WALL_FD_COUNT - 1] = -1 };
	const struct helper_call call = { .program = launch->proxy_program,
					  .name = WALL_PROXY_NAME,
					  .fds = fds,
					  .fd_count = ARRAY_SIZE(fds) };

	fds[WALL_FD_SOCKET] = launch->socket;
	fds[WALL_FD_FROM_MONITOR] = context->init_stream.in;
	fds[WALL_FD_TO_MONITOR] = context->init_stream.out;
	TRY(restrict_host_side(context, err));
	TRY(write_setup(context, &fds[WALL_FD_SETUP], err));
	if (context->plan)
		TRY(start_engine(context, *channel, fds, err));
	TRY(process_become_root(&context->process, err));
	TRY(process_drop_capabilities(err));
	TRY(child_load_filters(&launch->filters.proxy, false, *channel, err));
	return helper_exec(&call, *channel, launch->request, channel, err);
}
