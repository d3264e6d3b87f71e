#include "linux/namespaces/private_users.h"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "sys/file.h"
#include "sys/procfs.h"
#include "sys/task.h"

/* It shares our descriptors, and replaces that of the user namespace by the network's. */
static int make_network(void *argument)
{
	int fd = *(const int *)argument;

	if (setns(fd, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNET) < 0)
		return errno;

	_cleanup_close_ int network = procfs_follow("self/ns", "net", O_RDONLY);

	if (network < 0)
		return -network;
	return dup3(network, fd, O_CLOEXEC) < 0 ? errno : 0;
}

int private_users_make_network(int user_namespace, int *network, struct error *err)
{
	_cleanup_close_ int fd = fcntl(user_namespace, F_DUPFD_CLOEXEC, 3);
	_cleanup_(task_close) struct task maker = TASK_INIT;

	if (fd < 0)
		return fail_errno(err, "cannot make the container's network namespace");
	TRY(task_spawn_with(make_network, &fd, CLONE_FILES, &maker, err));

	int status = task_wait(maker.pid);

	if (status != 0)
		return fail_code(err, status < 128 ? status : ECHILD,
				 "cannot make the container's network namespace");
	*network = fd_take(&fd);
	return 0;
}

int private_users_own_new_files(const struct private_ids *ids, struct error *err)
{
	uint64_t permitted;

	setfsgid(ids->first);
	setfsuid(ids->first);
	/* Neither call reports a failure, but each returns the id that was in force. */
	if ((gid_t)setfsgid((gid_t)-1) != ids->first || (uid_t)setfsuid((uid_t)-1) != ids->first)
		return fail(err, EPERM, "cannot make files as the container's root");
	/* The change drops the capabilities over files, and resets the dumpable flag. */
	if (capabilities_permitted(&permitted) < 0 || capabilities_set(permitted, permitted, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail_errno(err, "cannot keep the runtime's privilege");
	return 0;
}
