/* The workload's loopback-only network namespace, and the decoy that the engine configures in its place. */
#include "linux/network/network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "sys/file.h"
#include "sys/procfs.h"

int loopback_bring_up(struct error *err)
{
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK };

	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
		return fail_errno(err, "cannot bring the loopback interface up");
	return 0;
}

int network_enter_decoy(int *kept, struct error *err)
{
	_cleanup_close_ int own = procfs_follow("self/ns", "net", O_RDONLY);

	if (own < 0)
		return fail_code(err, own, "cannot open the private network namespace");
	if (unshare(CLONE_NEWNET) < 0)
		return fail_errno(err, "cannot make a network namespace for the engine");
	TRY(loopback_bring_up(err));
	*kept = fd_take(&own);
	return 0;
}

int network_leave_decoy(int kept, struct error *err)
{
	return setns(kept, CLONE_NEWNET) < 0 ? fail_errno(err, "cannot enter the private network namespace")
					     : 0;
}
