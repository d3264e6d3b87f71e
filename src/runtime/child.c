#include "runtime/child.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "linux/cgroup/cgroup.h"
#include "linux/hooks/hooks.h"
#include "linux/namespaces/namespaces.h"
#include "linux/namespaces/private_users.h"
#include "linux/network/network.h"
#include "linux/rootfs/rootfs.h"
#include "protocol/init_messages.h"
#include "protocol/setup_messages.h"
#include "runtime/child_wall.h"
#include "runtime/status.h"
#include "sys/helper.h"
#include "sys/sealed_copy.h"
#include "sys/task.h"

#define EXIT_EXECVE_FAILED 255

/* What the process holds on to while it is being set up. */
struct child_fds {
	int channel;
	int private_network;            /* while it waits in the decoy; else -1 */
	int init_program, init_request; /* for a sandbox; else -1 */
};

/* Whether this is the first process of a sandbox. */
static bool becomes_init(const struct child_context *context)
{
	return context->plan && context->policy->sandbox;
}

static int run_hooks(const struct child_context *context, enum hook_stage stage, struct error *err)
{
	struct oci_state state = container_describe(&context->container->state, STATUS_CREATED);
	struct hook_context hooks = { .hooks = &context->config->hooks,
				      .state = &state,
				      .default_env = context->process.envp,
				      .init_pidfd = -1 };

	state.pid = (uint32_t)getpid();
	return hooks_run(&hooks, stage, err);
}

/* The new process stays the runtime's child, so that the engine can reap it. */
static int fork_into_pid_namespace(int channel, struct error *err)
{
	struct task final = TASK_INIT;

	TRY(task_clone(CLONE_PARENT, -1, &final, err));
	if (final.pid > 0)
		_exit(channel_send(channel, SETUP_PID, final.pid, -1, err) < 0);
	return channel_expect(channel, MESSAGE_PROCEED, NULL, err);
}

static int enter_namespaces(const struct child_context *context, int channel, struct error *err)
{
	const struct process_plan *process = context->process.plan;
	struct namespace_plan remaining = *context->namespaces;

	TRY(seal_exe_link(err));
	/* Meanwhile the runtime makes the cgroup. */
	streams_map(&context->process);
	TRY(namespaces_make_early(&remaining, err));
	TRY(channel_expect(channel, MESSAGE_PROCEED, NULL, err));
	TRY(cgroup_enter(context->cgroup, err));
	/* Unless told otherwise, shed the affinity of an engine that is pinned to a few CPUs. */
	if (context->plan || process->final_cpus || !process->initial_cpus)
		TRY(process_set_cpus(0, context->plan ? NULL : process->final_cpus, err));

	TRY(namespaces_enter(&remaining, channel, err));
	if (context->root >= 0 && (fchdir(context->root) < 0 || chroot(".") < 0))
		return fail_errno(err, "cannot change to the container's root");
	if (namespaces_need_second_fork(context->namespaces))
		TRY(fork_into_pid_namespace(channel, err));
	if (setsid() < 0)
		return fail_errno(err, "cannot start a session");
	if (context->container->state.no_new_keyring)
		return 0;
	return process_join_keyring(process, context->process.hardened ? NULL : context->container->state.id,
				    err);
}

static int attach_terminal(const struct child_context *context, int channel, struct error *err)
{
	_cleanup_close_ int master = -1;

	if (!context->process.plan->spec->terminal)
		return 0;

	/* A sandbox honours `2>file`. */
	int last_stream = becomes_init(context) && !isatty(STDERR_FILENO) ? STDOUT_FILENO : STDERR_FILENO;

	TRY(process_open_terminal(&context->process, last_stream, &master, err));
	return channel_send(channel, SETUP_TERMINAL, 0, master, err);
}

/* A network that is shared with other ids keeps the range of groups that covers both. */
static int set_sysctls(const struct plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	bool shared_with_others = policy->private_network && !policy->users.owns_network;

	return sysctls_set(plan->config->linux_.sysctl,
			   shared_with_others ? &(struct private_ids){ 0 } : &policy->users.ids, err);
}

static int set_up_network(const struct namespace_plan *namespaces, int channel, struct error *err)
{
	_cleanup_(message_close) struct message made = MESSAGE_INIT;

	if (!namespaces->runtime_makes_network)
		return namespace_is_fresh(namespaces, NAMESPACE_NETWORK) ? loopback_bring_up(err) : 0;
	TRY(channel_expect(channel, SETUP_NETWORK, &made, err));
	return network_enter(made.fd, err);
}

static int enter_decoy(const struct plan *plan, struct child_fds *fds, struct error *err)
{
	_cleanup_(message_close) struct message made = MESSAGE_INIT;

	if (plan->runtime_makes_decoy) {
		TRY(channel_send(fds->channel, SETUP_WANT_DECOY, 0, -1, err));
		TRY(channel_expect(fds->channel, SETUP_NETWORK, &made, err));
	}
	return network_enter_decoy(made.fd, &fds->private_network, err);
}

static int build_container(const struct child_context *context, struct child_fds *fds, struct error *err)
{
	const struct plan *plan = context->plan;
	_cleanup_(rootfs_close) struct rootfs rootfs = ROOTFS_INIT(&plan->rootfs, fds->channel);

	umask(0);
	TRY(host_names_set(plan->config, err));
	TRY(rootfs_make_root(&rootfs, plan->namespaces.joined[NAMESPACE_MOUNT] < 0, err));
	TRY(set_up_network(&plan->namespaces, fds->channel, err));
	TRY(rootfs_add_mounts(&rootfs, err));
	/* sysfs and the sysctls must describe the workload's own network, so the decoy comes after them. */
	if (plan->has_decoy_network) {
		TRY(set_sysctls(plan, err));
		TRY(enter_decoy(plan, fds, err));
	}
	if (plan_pauses_for_hooks(plan->config)) {
		TRY(channel_ask(fds->channel, SETUP_WANT_HOOKS, 0, -1, err));
		TRY(rootfs_visit(&rootfs, err));
		TRY(run_hooks(context, HOOK_CREATE_CONTAINER, err));
	}
	/* Otherwise after the hooks, which may add the interface that a sysctl names. */
	if (!plan->has_decoy_network)
		TRY(set_sysctls(plan, err));
	TRY(rootfs_enter(&rootfs, err));
	TRY(attach_terminal(context, fds->channel, err));
	if (plan->config->process.terminal)
		TRY(rootfs_bind_console(&rootfs, STDIN_FILENO, err));
	TRY(rootfs_seal(&rootfs, err));
	return plan->policy->isolation == ISOLATION_WASM ? wasm_root_make(&rootfs, err) : 0;
}

static int become_user(struct child_context *context, const struct child_fds *fds, struct error *err)
{
	const int keep[] = { fds->channel,
			     fds->private_network,
			     context->start_socket,
			     context->init_stream.in,
			     context->init_stream.out,
			     context->process.user_namespace };
	bool filter_needs_admin =
		context->filters.engine.code && !context->process.plan->spec->no_new_privileges;
	/*
	 * An ordinary user cannot open /proc/PID/ns of a process that is not dumpable, and `exec` must. So
	 * this one becomes dumpable, and keeps CAP_SYS_ADMIN: ptrace is denied to whoever has fewer
	 * capabilities than its target.
	 */
	bool inspectable = context->unprivileged_caller && context->plan &&
			   namespace_is_fresh(context->namespaces, NAMESPACE_PID);

	context->process.keeps_admin = fds->private_network >= 0 || filter_needs_admin || inspectable;
	if (context->policy->isolation == ISOLATION_WASM) {
		context->process.wasm_engine = context->policy->isolation_engine ?: "";
		context->process.is_first = context->plan != NULL;
		context->process.sleeps = context->plan && context->policy->holds_pod;
	}
	TRY(process_prepare(&context->process, keep, ARRAY_SIZE(keep), err));
	if (inspectable && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot change the dumpable flag");
	return 0;
}

static int write_init_request(const struct process *process, int *fd, struct error *err)
{
	struct init_request header = { .has_terminal = process->plan->spec->terminal };

	*fd = init_request_write(header, process->program, process->argv, process->envp);
	return *fd < 0 ? fail_code(err, *fd, "cannot write the request for " INIT_NAME) : 0;
}

static int announce_ready(const struct child_context *context, struct child_fds *fds, struct error *err)
{
	_cleanup_(message_close) struct message answer = MESSAGE_INIT;

	TRY(channel_send(fds->channel, SETUP_READY, fds->private_network, fds->private_network, err));
	if (becomes_init(context) && !context->wall)
		TRY(write_init_request(&context->process, &fds->init_request, err));
	TRY(channel_expect(fds->channel, MESSAGE_PROCEED, &answer, err));
	fds->init_program = fd_take(&answer.fd);
	return 0;
}

static void exit_by_signal(int signal)
{
	_exit(128 + signal);
}

static int await_start(const struct child_context *context, struct child_fds *fds, struct error *err)
{
	static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

	if (context->start_socket < 0)
		return 0;
	/* Without handlers, process 1 would ignore these. */
	FOR_EACH_IN_ARRAY (number, fatal_signals)
		signal(*number, exit_by_signal);
	fd_close(&fds->channel);
	fds->channel = (int)TEMP_FAILURE_RETRY(accept4(context->start_socket, NULL, NULL, SOCK_CLOEXEC));
	if (fds->channel < 0)
		return fail_errno(err, "cannot wait for start");
	close(context->start_socket);
	return channel_expect(fds->channel, MESSAGE_PROCEED, NULL, err);
}

int child_load_filters(const struct filters *filters, bool sends_listener, int channel, struct error *err)
{
	int listener = -1;

	TRY(filter_load(&filters->engine, &listener, err));
	/* The filter may trap sendmsg, so a runtime with the privilege fetches the descriptor itself. */
	if (listener >= 0)
		TRY(channel_ask(channel, SETUP_ENGINE_LISTENER, listener, sends_listener ? listener : -1,
				err));
	TRY(filter_load(&filters->profile, &listener, err));
	/* It closes on exec, so the workload never holds it. */
	if (listener >= 0 && filters->profile.code)
		TRY(channel_ask(channel, SETUP_PROFILE_LISTENER, 0, listener, err));
	if (filters->profile.code && prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == 0)
		return fail(err, EPERM, "the seccomp filter is not in force");
	return 0;
}

/* With no_new_privs a filter needs no privilege, so it loads last and sees the fewest of our calls. */
static int confine(const struct child_context *context, struct child_fds *fds, struct error *err)
{
	const struct process *process = &context->process;

	TRY(process_raise_admin(process, err));
	if (fds->private_network >= 0)
		TRY(network_leave_decoy(fds->private_network, err));
	fd_close(&fds->private_network);
	TRY(process_restrict(process, err));
	if (!process->plan->spec->no_new_privileges) {
		TRY(child_load_filters(&context->filters, context->unprivileged_caller, fds->channel, err));
		return process_drop_admin(process, err);
	}
	/* Without CAP_SYS_ADMIN the workload could trace this process, which has no filter yet. */
	if (context->unprivileged_caller && context->process.hardened &&
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail_errno(err, "cannot change the dumpable flag");
	TRY(process_drop_admin(process, err));
	return child_load_filters(&context->filters, context->unprivileged_caller, fds->channel, err);
}

static int set_up_wall(struct child_context *context, struct child_fds *fds, struct error *err)
{
	TRY(wall_prepare(context, fds->channel, fds->private_network, err));
	TRY(announce_ready(context, fds, err));
	TRY(await_start(context, fds, err));
	if (fds->private_network >= 0)
		TRY(network_leave_decoy(fds->private_network, err));
	return wall_start(context, &fds->channel, err);
}

static int set_up(struct child_context *context, struct child_fds *fds, struct error *err)
{
	TRY(enter_namespaces(context, fds->channel, err));
	if (context->policy->private_users)
		TRY(private_users_own_new_files(&context->process.ids, err));
	if (context->wall && context->plan)
		TRY(wall_take_host_files(context, err));
	TRY(context->plan ? build_container(context, fds, err) : attach_terminal(context, fds->channel, err));
	if (context->wall)
		return set_up_wall(context, fds, err);
	TRY(become_user(context, fds, err));
	TRY(announce_ready(context, fds, err));
	TRY(await_start(context, fds, err));
	TRY(confine(context, fds, err));
	if (context->plan)
		TRY(run_hooks(context, HOOK_START_CONTAINER, err));
	if (!becomes_init(context))
		return 0;

	struct helper_call init = { .program = fds->init_program,
				    .name = INIT_NAME,
				    .fds = &context->init_stream.out,
				    .fd_count = 1 };

	return helper_exec(&init, context->init_stream.in, fds->init_request, &fds->channel, err);
}

void child_main(struct child_context *context, int channel)
{
	struct child_fds fds = {
		.channel = channel, .private_network = -1, .init_program = -1, .init_request = -1
	};
	struct error err;

	/* These locks would otherwise outlive a runtime that is killed. */
	close(context->container->dir);
	if (context->container->active_lock >= 0)
		close(context->container->active_lock);
	log_close();
	signals_reset();
	if (set_up(context, &fds, &err) < 0) {
		channel_send_error(fds.channel, &err);
		_exit(1);
	}
	execve(context->process.program, context->process.argv, context->process.envp);
	/* The program was there and the container has started, so this is its own failure, as under runc. */
	dprintf(STDERR_FILENO, "exec %s: %s\n", context->process.program, errno_text(errno));
	_exit(EXIT_EXECVE_FAILED);
}
