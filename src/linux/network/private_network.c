/* The workload's loopback-only network namespace, and the decoy that the engine configures in its place. */
#include "linux/network/network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sys/file.h"
#include "sys/procfs.h"
#include "sys/task.h"

int loopback_bring_up(struct error *err)
{
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
		return fail_errno(err, "cannot bring the loopback interface up");
	return 0;
}

struct network_order {
	int user_namespace;
	int result; /* an open descriptor, which the network's replaces */
};

/* It shares our descriptors, and returns an errno. */
static int make_and_exit(void *argument)
{
	const struct network_order *order = argument;

	if ((order->user_namespace >= 0 && setns(order->user_namespace, CLONE_NEWUSER) < 0) ||
	    unshare(CLONE_NEWNET) < 0)
		return errno;

	_cleanup_close_ int network = procfs_follow("self/ns", "net", O_RDONLY);

	if (network < 0)
		return -network;
	return dup3(network, order->result, O_CLOEXEC) < 0 ? errno : 0;
}

int network_make(int user_namespace, int *network, struct error *err)
{
	_cleanup_close_ int result = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
	_cleanup_(task_close) struct task maker = TASK_INIT;
	struct network_order order = { .user_namespace = user_namespace, .result = result };

	if (result < 0)
		return fail_errno(err, "cannot make a network namespace");
	TRY(task_spawn_with(make_and_exit, &order, CLONE_FILES, &maker, err));

	int status = task_wait(maker.pid);

	if (status != 0)
		return fail_code(err, status < 128 ? status : ECHILD, "cannot make a network namespace");
	*network = fd_take(&result);
	return 0;
}

int network_enter(int network, struct error *err)
{
	if ((network < 0 ? unshare(CLONE_NEWNET) : setns(network, CLONE_NEWNET)) < 0)
		return fail_errno(err, "cannot enter a new network namespace");
	return loopback_bring_up(err);
}

int network_enter_decoy(int decoy, int *kept, struct error *err)
{
	_cleanup_close_ int own = procfs_follow("self/ns", "net", O_RDONLY);

	if (own < 0)
		return fail_code(err, own, "cannot open the private network namespace");
	TRY(network_enter(decoy, err));
	*kept = fd_take(&own);
	return 0;
}

int network_leave_decoy(int kept, struct error *err)
{
	return setns(kept, CLONE_NEWNET) < 0 ? fail_errno(err, "cannot enter the private network namespace")
					     : 0;
}
