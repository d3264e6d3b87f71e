/* Signalling a container, and ending it. */
#include "runtime/runtime.h"

#include <poll.h>
#include <signal.h>

#include "base/log.h"
#include "linux/hooks/hooks.h"
#include "linux/rdt/rdt.h"
#include "linux/rootfs/rootfs.h"
#include "runtime/helpers.h"
#include "runtime/monitor_client.h"
#include "runtime/status.h"
#include "sys/syscalls.h"

/* Freeing hundreds of gigabytes takes a while; past this, the process is stuck in the kernel. */
#define EXIT_TIMEOUT_MS 60000

static bool has_cgroup(const struct state *state)
{
	return state->cgroup.manager != CGROUP_DISABLED;
}

static int signal_init(const struct state *state, int pidfd, int signal, struct error *err)
{
	if (sys_pidfd_signal(pidfd, signal) < 0)
		return errno == ESRCH ? fail(err, ESRCH, "container not running")
				      : fail_errno(err, "cannot signal the container");
	/* On cgroup v1 a frozen process does not even die. */
	return signal == SIGKILL && cgroup_is_frozen(&state->cgroup)
		       ? cgroup_freeze(&state->cgroup, false, err)
		       : 0;
}

int container_signal(const struct container *container, int signal, bool all, struct error *err)
{
	const struct state *state = &container->state;
	_cleanup_close_ int pidfd = -1;
	int result = container_open_init(state, &pidfd, err);
	oci_ids left;

	if (result < 0 && result != -ESRCH)
		return result;
	/* Only in its own pid namespace does init take the other processes with it. */
	if (has_cgroup(state) && (all || (signal == SIGKILL && !state->owns_pid_namespace))) {
		if (result == 0 || (cgroup_list_pids(&state->cgroup, &left, err) == 0 && left.count > 0))
			return cgroup_signal(&state->cgroup, signal, err);
	}
	if (result == -ESRCH)
		return all ? 0 : fail(err, ESRCH, "container not running");
	return signal_init(state, pidfd, signal, err);
}

int container_kill_and_wait(const struct container *container, struct error *err)
{
	const struct state *state = &container->state;
	_cleanup_close_ int pidfd = -1;
	int result = container_open_init(state, &pidfd, err) ?: signal_init(state, pidfd, SIGKILL, err);

	if (result < 0)
		return result == -ESRCH ? 0 : result;
	result = fd_wait(pidfd, POLLIN, EXIT_TIMEOUT_MS);
	if (result <= 0)
		return fail_code(err, result ?: ETIMEDOUT, "the container's process %u did not end",
				 state->pid);
	return 0;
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

int container_teardown(struct container *container, struct error *err)
{
	const struct state *state = &container->state;
	struct oci_state stopped = container_describe(state, STATUS_STOPPED);
	struct oci_config config = { 0 };
	struct hook_context context = { &config.hooks, &stopped, NULL, -1 };

	TRY(container_kill_and_wait(container, err));
	TRY(supervisor_await(state, err));
	TRY(cgroup_destroy(&state->cgroup, err));
	TRY(rdt_remove(state->rdt_group, state->rdt_monitor, err));
	TRY(unmount_root(state, err));
	if (state->has_poststop_hooks && container_load_config(container, &config, err) < 0) {
		if (err->code != ENOENT)
			log_warning("cannot run the poststop hooks: %s", err->message);
		config.hooks = (struct oci_hooks){ 0 };
	}
	TRY(container_remove(container, err));
	container_unlock(container);
	return hooks_run(&context, HOOK_POSTSTOP, err);
}

bool container_report_exit(const struct container *container, int wait_status)
{
	struct error ignored;

	return container->state.supervisor_pid &&
	       supervisor_tell(container, MESSAGE_EXITED, wait_status < 0 ? SIGKILL : wait_status, -1,
			       &ignored) == 0;
}

int container_finish(struct container *container, struct child *init, struct error *err)
{
	/* The state in hand is whole, whatever has become of the file. */
	int result = container->locked ? 0 : container_lock(container, err);

	result = result == -ENOENT ? 0 : result ?: container_teardown(container, err);
	supervision_reap(init);
	return result;
}

static int delete_by_force(const char *state_root, const char *id, struct error *err)
{
	_cleanup_(container_close) struct container seen = CONTAINER_INIT, container = CONTAINER_INIT;

	/*
	 * The lock may be held by a `create` or `start` that waits for a hook.
	 * Killing init ends that wait.
	 */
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
