#include "launch/inside.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cgroup/cgroup.h"
#include "hooks/hooks.h"
#include "launch/reaper.h"
#include "launch/status.h"
#include "namespaces/namespaces.h"
#include "network/network.h"
#include "rootfs/rootfs.h"
#include "sys/channel.h"
#include "sys/task.h"

#define EXIT_EXECVE_FAILED 255

/* What the process holds on to while it is being set up. */
struct held {
	int channel;
	int private_network; /* while it waits in the engine's; else -1 */
};

static int run_hooks(const struct entry *entry, enum hook_stage stage, struct error *err)
{
	struct oci_state state = container_describe(&entry->container->state, STATUS_CREATED);
	struct hook_context context = { &entry->config->hooks, &state, entry->process.envp, -1 };

	state.pid = (uint32_t)getpid();
	return hooks_run(&context, stage, err);
}

/* The new process stays the runtime's child, so that the engine can reap it. */
static int fork_into_pid_namespace(int channel, struct error *err)
{
	struct task final = TASK_INIT;

	TRY(task_clone(CLONE_PARENT, -1, &final, err));
	if (final.pid > 0)
		_exit(channel_send(channel, MESSAGE_PID, final.pid, -1, err) < 0);
	return channel_expect(channel, MESSAGE_PROCEED, NULL, err);
}

static int enter_namespaces(const struct entry *entry, int channel, struct error *err)
{
	const struct process_plan *process = entry->process.plan;
	struct namespace_plan remaining = *entry->namespaces;

	/* Meanwhile the runtime makes the cgroup. */
	TRY(namespaces_make_early(&remaining, err));
	TRY(channel_expect(channel, MESSAGE_PROCEED, NULL, err));
	TRY(cgroup_enter(entry->cgroup, err));
	/* Unless told otherwise, shed the affinity of an engine that is pinned to a few CPUs. */
	if (entry->plan || process->final_cpus || !process->initial_cpus)
		TRY(process_set_cpus(0, entry->plan ? NULL : process->final_cpus, err));

	TRY(namespaces_enter(&remaining, channel, err));
	if (entry->root >= 0 && (fchdir(entry->root) < 0 || chroot(".") < 0))
		return fail_errno(err, "cannot change to the container's root");
	if (namespaces_need_second_fork(entry->namespaces))
		TRY(fork_into_pid_namespace(channel, err));
	if (setsid() < 0)
		return fail_errno(err, "cannot start a session");
	if (entry->container->state.no_new_keyring)
		return 0;
	return process_join_keyring(process, entry->process.hardened ? NULL : entry->container->state.id,
				    err);
}

static int attach_terminal(const struct entry *entry, int channel, struct error *err)
{
	_cleanup_close_ int master = -1;

	if (!entry->process.plan->spec->terminal)
		return 0;

	/* A sandbox honours `2>file`. */
	int last_stream = entry->statuses >= 0 && !isatty(STDERR_FILENO) ? STDOUT_FILENO : STDERR_FILENO;

	TRY(process_open_terminal(entry->process.plan->spec, last_stream, &master, err));
	return channel_send(channel, MESSAGE_TERMINAL, 0, master, err);
}

static int build_container(const struct entry *entry, struct held *held, struct error *err)
{
	const struct plan *plan = entry->plan;
	_cleanup_(rootfs_close) struct rootfs rootfs = ROOTFS_INIT(&plan->rootfs, held->channel);

	umask(0);
	TRY(host_names_set(plan->config, err));
	if (namespace_is_fresh(&plan->namespaces, NAMESPACE_NETWORK))
		TRY(loopback_bring_up(err));
	TRY(rootfs_assemble(&rootfs, plan->namespaces.joined[NAMESPACE_MOUNT] < 0, err));
	/* So far this is the workload's own network, which sysfs and the sysctls have to be about. */
	if (plan->lends_network) {
		TRY(sysctls_set(plan->config->linux_.sysctl, err));
		TRY(network_lend(&held->private_network, err));
	}
	if (plan_pauses_for_hooks(plan->config)) {
		TRY(channel_ask(held->channel, MESSAGE_WANT_HOOKS, 0, -1, err));
		TRY(rootfs_visit(&rootfs, err));
		TRY(run_hooks(entry, HOOK_CREATE_CONTAINER, err));
	}
	/* Otherwise after the hooks, which may add the interface that a sysctl names. */
	if (!plan->lends_network)
		TRY(sysctls_set(plan->config->linux_.sysctl, err));
	TRY(rootfs_enter(&rootfs, err));
	TRY(attach_terminal(entry, held->channel, err));
	if (plan->config->process.terminal)
		TRY(rootfs_bind_console(&rootfs, STDIN_FILENO, err));
	return rootfs_seal(&rootfs, err);
}

static int become_user(struct entry *entry, const struct held *held, struct error *err)
{
	const int keep[] = { held->channel, held->private_network, entry->start_socket, entry->statuses };
	bool filter_needs_admin = entry->filters.engine.code && !entry->process.plan->spec->no_new_privileges;
	/*
	 * An ordinary user cannot look at a non-dumpable process, and `exec` must. A capability that the
	 * workload lacks still keeps it from tracing this one.
	 */
	bool inspectable = entry->unprivileged_caller && entry->plan &&
			   namespace_is_fresh(entry->namespaces, NAMESPACE_PID);

	entry->process.keeps_admin = held->private_network >= 0 || filter_needs_admin || inspectable;
	TRY(process_prepare(&entry->process, keep, ARRAY_SIZE(keep), err));
	if (inspectable && prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot change the dumpable flag");
	return 0;
}

static void exit_by_signal(int signal)
{
	_exit(128 + signal);
}

static int await_start(const struct entry *entry, struct held *held, struct error *err)
{
	static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };

	if (entry->start_socket < 0)
		return 0;
	/* Without handlers, process 1 would ignore these. */
	FOR_EACH_IN_ARRAY (number, fatal_signals)
		signal(*number, exit_by_signal);
	fd_close(&held->channel);
	held->channel = (int)TEMP_FAILURE_RETRY(accept4(entry->start_socket, NULL, NULL, SOCK_CLOEXEC));
	if (held->channel < 0)
		return fail_errno(err, "cannot wait for start");
	close(entry->start_socket);
	return channel_expect(held->channel, MESSAGE_PROCEED, NULL, err);
}

static int load_filters(const struct entry *entry, int channel, struct error *err)
{
	const struct filters *filters = &entry->filters;
	int listener = -1;

	TRY(filter_load(&filters->engine, &listener, err));
	/* The filter may trap sendmsg, so a runtime with the privilege fetches the descriptor itself. */
	if (listener >= 0)
		TRY(channel_ask(channel, MESSAGE_ENGINE_LISTENER, listener,
				entry->unprivileged_caller ? listener : -1, err));
	TRY(filter_load(&filters->profile, &listener, err));
	/* It closes on exec, so the workload never holds it. */
	if (listener >= 0 && filters->profile.code)
		TRY(channel_ask(channel, MESSAGE_PROFILE_LISTENER, 0, listener, err));
	if (filters->profile.code && prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == 0)
		return fail(err, EPERM, "the seccomp filter is not in force");
	return 0;
}

/* With no_new_privs a filter needs no privilege, so it loads last and sees the fewest of our calls. */
static int confine(const struct entry *entry, struct held *held, struct error *err)
{
	const struct process *process = &entry->process;

	TRY(process_raise_admin(process, err));
	if (held->private_network >= 0)
		TRY(network_return(held->private_network, err));
	fd_close(&held->private_network);
	TRY(process_restrict(process, err));
	if (!process->plan->spec->no_new_privileges) {
		TRY(load_filters(entry, held->channel, err));
		return process_drop_admin(process, err);
	}
	/* From here the process is the workload's equal, and has no filter yet. */
	if (entry->unprivileged_caller && entry->process.hardened && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail_errno(err, "cannot change the dumpable flag");
	TRY(process_drop_admin(process, err));
	return load_filters(entry, held->channel, err);
}

static int set_up(struct entry *entry, struct held *held, struct error *err)
{
	TRY(enter_namespaces(entry, held->channel, err));
	TRY(entry->plan ? build_container(entry, held, err) : attach_terminal(entry, held->channel, err));
	TRY(become_user(entry, held, err));
	TRY(channel_ask(held->channel, MESSAGE_READY, held->private_network, held->private_network, err));
	TRY(await_start(entry, held, err));
	TRY(confine(entry, held, err));
	if (entry->plan)
		TRY(run_hooks(entry, HOOK_START_CONTAINER, err));
	if (entry->statuses >= 0)
		TRY(reaper_fork(entry->statuses, entry->process.plan->spec->terminal, err));
	return 0;
}

void inside_main(struct entry *entry, int channel)
{
	struct held held = { channel, -1 };
	struct error err;

	/* The directory's lock would otherwise outlive a runtime that is killed. */
	close(entry->container->dir);
	log_close();
	signals_reset();
	if (set_up(entry, &held, &err) < 0) {
		channel_send_error(held.channel, &err);
		_exit(1);
	}
	execve(entry->process.program, entry->process.argv, entry->process.envp);
	if (entry->statuses >= 0) {
		error_set_with_reason(&err, errno, "exec: \"%s\"", entry->process.program);
		channel_send_error(held.channel, &err);
		_exit(1);
	}
	/* The program was there and the container has started, so this is its own failure, as under runc. */
	dprintf(STDERR_FILENO, "exec %s: %s\n", entry->process.program, errno_text(errno));
	_exit(EXIT_EXECVE_FAILED);
}
