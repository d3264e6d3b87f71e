#include "runtime/status.h"

#include "linux/cgroup/cgroup.h"

bool container_awaits_start(const struct container *container)
{
	return faccessat(container->dir, START_SOCKET, F_OK, 0) == 0;
}

int container_status(const struct container *container, enum status *status, struct error *err)
{
	const struct state *state = &container->state;
	_cleanup_close_ int pidfd = -1;

	/* If nobody holds the lock, `create` was killed and will not finish. */
	if (!state->ready) {
		*status = container_is_busy(container) ? STATUS_CREATING : STATUS_STOPPED;
		return 0;
	}

	int result = container_open_init(state, &pidfd, err);

	if (result == -ESRCH)
		*status = STATUS_STOPPED;
	else if (result < 0)
		return result;
	else if (cgroup_is_frozen(&state->cgroup))
		*status = STATUS_PAUSED;
	else
		*status = container_awaits_start(container) ? STATUS_CREATED : STATUS_RUNNING;
	return 0;
}

struct oci_state container_describe(const struct state *state, enum status status)
{
	return (struct oci_state){
		.oci_version = OCI_VERSION,
		.id = state->id,
		.pid = status == STATUS_STOPPED ? 0 : state->pid,
		.status = status_names[status],
		.bundle = state->bundle,
		.rootfs = state->rootfs,
		.created = state->created,
		.annotations = state->annotations,
	};
}
