/* Mounts that need the host's privilege: id-mapped ones, and sources that a user namespace cannot reach. */
#include "runtime/parent.h"

#include <sched.h>

#include "base/text.h"
#include "linux/rootfs/rootfs.h"
#include "sys/id_maps.h"
#include "sys/procfs.h"

static int open_mapping(const struct mount_plan *mount, pid_t init, int *user_namespace, struct error *err)
{
	*user_namespace = mount->id_mapping;
	if (!mount->options.idmap)
		return 0;
	if (mount->spec->uid_mappings.count > 0)
		return user_namespace_make(mount->spec->uid_mappings, mount->spec->gid_mappings,
					   user_namespace, err);
	*user_namespace = procfs_follow(text_format("%d/ns", init), "user", O_RDONLY);
	return *user_namespace < 0 ? fail_code(err, *user_namespace, "cannot open the user namespace") : 0;
}

/* From init's mount namespace, since a source may be one of the container's earlier mounts. */
static int clone_and_send(const struct mount_plan *mount, const struct child *init, struct error *err)
{
	_cleanup_close_ int user_namespace = -1, tree = -1;

	TRY(open_mapping(mount, init->task.pid, &user_namespace, err));
	if (setns(init->task.pidfd, CLONE_NEWNS) < 0)
		return fail_code(err, mount->options.idmap ? errno : EACCES,
				 "cannot open the source as the runtime");
	TRY(bind_clone_source(mount, user_namespace, &tree, err));
	return channel_send(init->channel, SETUP_MOUNT, 0, tree, err);
}

int child_serve_mount(const struct plan *plan, const struct child *init, int index, struct error *err)
{
	_cleanup_(task_close) struct task opener = TASK_INIT;

	if (index < 0 || (size_t)index >= plan->rootfs.mounts.count ||
	    !plan->rootfs.mounts.items[index].options.bind)
		return fail(err, EPROTO,
			    "the container's process asked for a mount that is not in its config");
	TRY(task_clone(0, -1, &opener, err));
	if (opener.pid == 0) {
		/* Init knows which mount this is, and reports the failure. */
		if (clone_and_send(&plan->rootfs.mounts.items[index], init, err) < 0)
			channel_send_error(init->channel, err);
		_exit(0);
	}
	return task_wait(opener.pid) == 0 ? 0
					  : fail(err, ECHILD, "the process that opens mount sources died");
}
