/* Signalling a container, and ending it. */
#include "runtime/runtime.h"

#include <poll.h>
#include <signal.h>

#include "base/log.h"
#include "host/id_ranges.h"
#include "linux/hooks/hooks.h"
#include "linux/rdt/rdt.h"
#include "linux/rootfs/rootfs.h"
#include "protocol/wall_messages.h"
#include "runtime/status.h"
#include "sys/syscalls.h"

/* Freeing hundreds of gigabytes takes a while; past this, the process is stuck in the kernel. */
#define EXIT_TIMEOUT_MS 60000
#define ABANDONED_EXIT_TIMEOUT_MS 1000
#define GATEWAY_EXIT_TIMEOUT_MS 2000

static bool has_cgroup(const struct state *state)
{
	return state->cgroup.manager != CGROUP_DISABLED;
}

static int fail_to_signal(struct error *err)
{
	return errno == ESRCH ? fail(err, ESRCH, "container not running")
			      : fail_errno(err, "cannot signal the container");
}

static int signal_init(int pidfd, int signal, struct error *err)
{
	return sys_pidfd_signal(pidfd, signal) < 0 ? fail_to_signal(err) : 0;
}

/* The other processes in the cgroup are the wall's own. */
static int signal_behind_wall(int pidfd, int signal, bool all, struct error *err)
{
	siginfo_t queued = { .si_signo = WALL_SIGNAL, .si_code = SI_QUEUE };

	queued.si_int = signal | (all ? WALL_SIGNAL_FOR_ALL : 0);
	return syscall(SYS_pidfd_send_signal, pidfd, WALL_SIGNAL, &queued, 0) < 0 ? fail_to_signal(err) : 0;
}

int container_kill(const struct state *state, int init_pidfd, struct error *err)
{
	int result = signal_init(init_pidfd, SIGKILL, err);

	if (result == -ESRCH)
		result = 0;
	/*
	 * A security module may deny the signal. Init takes the other processes with it only in its own pid
	 * namespace. On cgroup v1, a frozen process dies only once it is thawed.
	 */
	if (has_cgroup(state) &&
	    (result < 0 || !state->owns_pid_namespace || cgroup_is_frozen(&state->cgroup)))
		return cgroup_signal(&state->cgroup, SIGKILL, err);
	return result;
}

int container_signal(const struct container *container, int signal, bool all, struct error *err)
{
	const struct state *state = &container->state;
	_cleanup_close_ int pidfd = -1;
	int result = container_open_init(state, &pidfd, err);
	oci_ids left;

	if (result < 0 && result != -ESRCH)
		return result;
	if (result == 0 && state->has_wall_proxy && signal != SIGKILL && signal != 0 &&
	    !container_awaits_start(container))
		return signal_behind_wall(pidfd, signal, all, err);
	/* Only in its own pid namespace does init take the other processes with it. */
	if (has_cgroup(state) && (all || (signal == SIGKILL && !state->owns_pid_namespace))) {
		if (result == 0 || (cgroup_list_pids(&state->cgroup, &left, err) == 0 && left.count > 0))
			return cgroup_signal(&state->cgroup, signal, err);
	}
	if (result == -ESRCH)
		return all ? 0 : fail(err, ESRCH, "container not running");
	return signal == SIGKILL ? container_kill(state, pidfd, err) : signal_init(pidfd, signal, err);
}

static int kill_and_wait(const struct container *container, int timeout_ms, struct error *err)
{
	const struct state *state = &container->state;
	_cleanup_close_ int pidfd = -1;
	int result = container_open_init(state, &pidfd, err) ?: container_kill(state, pidfd, err);

	if (result < 0)
		return result == -ESRCH ? 0 : result;
	result = fd_wait(pidfd, POLLIN, timeout_ms);
	if (result <= 0)
		return fail_code(err, result ?: ETIMEDOUT, "the container's process %u did not end",
				 state->pid);
	return 0;
}

int container_kill_and_wait(const struct container *container, struct error *err)
{
	return kill_and_wait(container, EXIT_TIMEOUT_MS, err);
}

/* A container without a mount namespace has its root mounted in the host's. */
static int unmount_root(const struct state *state, struct error *err)
{
	uint64_t top = state->mount_under_rootfs ? rootfs_mount_id(state->rootfs) : 0;

	if (top != 0 && top != state->mount_under_rootfs && sys_unmount(state->rootfs, UNMOUNT_DETACH) < 0 &&
	    errno != EINVAL)
		return fail_errno(err, "cannot unmount %s", state->rootfs);
	return 0;
}

/* Returns 1 if the container is still there. A sandbox's monitor removes it, and needs the lock for that. */
static int await_monitor(struct container *container, struct error *err)
{
	if (!container->state.monitor_pid)
		return 1;
	if (container->state.sandbox)
		container_unlock(container);
	TRY(monitor_await_exit(&container->state, err));

	int result = container->locked ? 0 : container_lock(container, err);

	return result == -ENOENT ? 0 : result ?: 1;
}

int container_teardown(struct container *container, struct error *err)
{
	const struct state *state = &container->state;
	struct oci_state stopped = container_describe(state, STATUS_STOPPED);
	struct policy policy = { 0 };
	struct hook_context context = { .hooks = &policy.config.hooks, .state = &stopped, .init_pidfd = -1 };

	TRY(container_kill_and_wait(container, err));

	int remains = await_monitor(container, err);

	if (remains <= 0)
		return remains;
	TRY(cgroup_destroy(&state->cgroup, err));
	TRY(rdt_remove(state->rdt_group, state->rdt_monitor, err));
	TRY(unmount_root(state, err));
	if (state->scratch_in_rootfs)
		TRY(engine_scratch_unmount(state->rootfs, state->id, err));
	if (state->has_poststop_hooks && container_load_policy(container, &policy, err) < 0) {
		if (err->code != ENOENT)
			log_warning("cannot run the poststop hooks: %s", err->message);
		policy.config.hooks = (struct oci_hooks){ 0 };
	}
	/* Otherwise its other processes may live on. The lease is then lost, and is taken back after them. */
	if (has_cgroup(state) || state->owns_pid_namespace || !state->pid)
		TRY(id_range_release(container->dir, err));
	TRY(container_remove(container, err));
	container_unlock(container);
	return hooks_run(&context, HOOK_POSTSTOP, err);
}

void helpers_close(struct helpers *helpers)
{
	task_close(&helpers->monitor);
	task_close(&helpers->gateway);
	task_close(&helpers->tls_proxy);
}

int container_finish(struct container *container, struct helpers *helpers, struct error *err)
{
	/* Use the state that is in memory, which is whole even if the file has been damaged. */
	int result = container->locked ? 0 : container_lock(container, err);

	result = result == -ENOENT ? 0 : result ?: container_teardown(container, err);
	task_end(&helpers->monitor);
	/* The gateway leaves by itself, and reaps its dialer first. */
	if (helpers->gateway.pidfd >= 0 &&
	    fd_wait(helpers->gateway.pidfd, POLLIN, GATEWAY_EXIT_TIMEOUT_MS) <= 0)
		log_debug("the gateway did not leave by itself");
	task_end(&helpers->gateway);
	task_end(&helpers->tls_proxy);
	return result;
}

static int delete_by_force(const char *state_root, const char *id, struct error *err)
{
	_cleanup_(container_close) struct container seen = CONTAINER_INIT, container = CONTAINER_INIT;

	/* A `create` or `start` that waits for a hook may hold the lock. Killing init ends that wait. */
	if (container_open(state_root, id, CONTAINER_READ, &seen, err) == 0 && container_is_busy(&seen))
		TRY(container_kill_and_wait(&seen, err));

	int result = container_salvage(state_root, id, &container, err);

	return result == -ENOENT ? 0 : result ?: container_teardown(&container, err);
}

int container_delete(const char *state_root, const char *id, bool force, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	enum status status;

	if (force)
		return delete_by_force(state_root, id, err);
	TRY(container_open(state_root, id, CONTAINER_LOCK, &container, err));
	TRY(container_status(&container, &status, err));
	if (status != STATUS_STOPPED && status != STATUS_CREATED)
		return fail(err, EBUSY, "cannot delete container %s that is not stopped: %s", id,
			    status_names[status]);
	return container_teardown(&container, err);
}

int container_delete_abandoned(const char *state_root, const char *id, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;

	if (!container_is_abandoned(state_root, id))
		return 0;

	int result = container_salvage(state_root, id, &container, err);

	if (result < 0)
		return result == -ENOENT ? 0 : result;
	TRY(kill_and_wait(&container, ABANDONED_EXIT_TIMEOUT_MS, err));
	return container_teardown(&container, err);
}
