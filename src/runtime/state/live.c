/* From a stored state to the live process and namespaces that it names. */
#include "runtime/state/state.h"

#include <linux/sched.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/id_maps.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"
#include "sys/task.h"

int container_open_init(const struct state *state, int *pidfd, struct error *err)
{
	int fd = task_open((pid_t)state->pid, state->start_time);

	if (fd == -ESRCH)
		return fail(err, ESRCH, "container not running");
	if (fd < 0)
		return fail_code(err, fd, "cannot examine the container's process %u", state->pid);
	*pidfd = fd;
	return 0;
}

/* Closes `found`. Once the workload runs it may be any file, so it is checked before it is opened for
 * reading. */
static int open_if_namespace(int found, uint64_t inode)
{
	_cleanup_close_ int fd = found;
	struct stat status, any_namespace;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0 || stat("/proc/self/ns/net", &any_namespace) < 0)
		return negative_errno();
	if (status.st_dev != any_namespace.st_dev || status.st_ino != inode)
		return -ESTALE;
	return procfs_reopen(fd, O_RDONLY);
}

static int open_current_network(const struct state *state)
{
	return open_if_namespace(procfs_follow(text_format("%u/ns", state->pid), "net", O_PATH),
				 state->private_network);
}

static int open_kept_network(const struct state *state, int pidfd)
{
	int found = procfs_follow(text_format("%u/fd", state->pid),
				  text_format("%u", state->private_network_fd), O_PATH);

	/* To an ordinary user, that directory is closed if init runs under a subordinate id. */
	if (found == -EACCES && (found = sys_pidfd_getfd(pidfd, (int)state->private_network_fd)) < 0)
		return negative_errno();
	return open_if_namespace(found, state->private_network);
}

int container_open_private_network(const struct state *state, int *fd, struct error *err)
{
	_cleanup_close_ int pidfd = -1, network = -1;

	TRY(container_open_init(state, &pidfd, err));
	network = open_current_network(state);
	if (network == -ESTALE && state->private_network_fd > 0) {
		network = open_kept_network(state, pidfd);
		/* If it was started just now, it has entered the namespace and closed the descriptor. */
		if (network < 0)
			network = open_current_network(state);
	}
	if (task_has_exited(pidfd))
		return fail(err, ESRCH, "container not running");
	if (network < 0)
		return fail_code(err, network, "cannot open the private network of container %s", state->id);
	*fd = fd_take(&network);
	return 0;
}

int container_open_private_users(const struct state *state, int *fd, struct error *err)
{
	_cleanup_close_ int pidfd = -1, current = -1, users = -1;

	TRY(container_open_init(state, &pidfd, err));
	current = procfs_follow(text_format("%u/ns", state->pid), "user", O_RDONLY);
	users = current < 0 ? current : user_namespace_outermost(current);
	if (task_has_exited(pidfd))
		return fail(err, ESRCH, "container not running");
	if (users == -EPERM && state->has_wall_proxy)
		return fail(err, EPERM, "behind its wall it enters that only at `start`; start it first");
	if (users < 0)
		return fail_code(err, users, "cannot open the container's user namespace");
	*fd = fd_take(&users);
	return 0;
}

/* Init does not keep the engine's namespace alive, and the kernel reuses a freed one's number. */
static bool engine_network_remains(const struct state *state)
{
	struct stat status;

	return stat(state->engine_network_path ?: text_format("/proc/%u/ns/net", state->pid), &status) == 0 &&
	       status.st_ino == state->engine_network;
}

static bool has_namespace(const struct state *state, int type, uint64_t inode)
{
	if (type == CLONE_NEWNET)
		return state->private_network == inode ||
		       (state->engine_network == inode && engine_network_remains(state));
	return (type == CLONE_NEWPID ? state->pid_namespace : state->ipc_namespace) == inode;
}

static int compare_ages(const void *a, const void *b)
{
	uint64_t first = ((const struct state *)a)->start_time,
		 second = ((const struct state *)b)->start_time;

	return (first > second) - (first < second);
}

int container_find_by_namespace(const char *state_root, int type, uint64_t inode, state_list *found,
				struct error *err)
{
	oci_strings ids;

	TRY(container_list_ids(state_root, &ids, err));
	FOR_EACH (id, ids) {
		struct arena_block *mark = arena_mark();
		_cleanup_(container_close) struct container other = CONTAINER_INIT;
		_cleanup_close_ int pidfd = -1;
		struct error ignored;

		/*
		 * A state that does not open is skipped, because engines keep other runtimes' states here
		 * too.
		 */
		if (container_open(state_root, *id, CONTAINER_READ, &other, &ignored) == 0 &&
		    other.state.ready && has_namespace(&other.state, type, inode) &&
		    container_open_init(&other.state, &pidfd, &ignored) == 0)
			LIST_APPEND(*found, other.state);
		else
			arena_release(mark);
	}
	if (found->items)
		qsort(found->items, found->count, sizeof(*found->items), compare_ages);
	return 0;
}
