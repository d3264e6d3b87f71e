#include "linux/namespaces/namespaces.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/prctl.h>

#include "base/list.h"
#include "base/text.h"
#include "protocol/setup_messages.h"
#include "sys/procfs.h"

#ifndef CLONE_NEWTIME
#define CLONE_NEWTIME 0x80
#endif

static bool joins_any(const struct namespace_plan *plan)
{
	FOR_EACH_IN_ARRAY (fd, plan->joined)
		if (*fd >= 0)
			return true;
	return false;
}

int namespaces_clone_flags(const struct namespace_plan *plan)
{
	/* A new user namespace takes away the right to join, and must own a new pid namespace. */
	if (namespace_is_entered(plan, NAMESPACE_USER) && joins_any(plan))
		return 0;
	return plan->fresh & (CLONE_NEWUSER | CLONE_NEWPID);
}

bool namespaces_need_second_fork(const struct namespace_plan *plan)
{
	return namespace_is_entered(plan, NAMESPACE_PID) && !(namespaces_clone_flags(plan) & CLONE_NEWPID);
}

bool namespace_is_current(int fd, enum namespace_index index)
{
	_cleanup_close_ int own = procfs_follow("self/ns", namespace_types[index].file, O_PATH);

	return fd_same_file(own, fd);
}

static int join(const struct namespace_plan *plan, enum namespace_index index, struct error *err)
{
	if (setns(plan->joined[index], namespace_types[index].flag) == 0)
		return 0;

	int code = errno;

	if (namespace_is_current(plan->joined[index], index))
		return 0;
	return fail_code(err, code, "cannot join the %s namespace", namespace_types[index].name);
}

/* Root can join the host's namespaces only from outside the user namespace; others, only from inside. */
static int join_all(const struct namespace_plan *plan, struct error *err)
{
	int deferred = 0;

	for (enum namespace_index index = NAMESPACE_USER + 1; index < NAMESPACE_COUNT; index++)
		if (plan->joined[index] >= 0 && setns(plan->joined[index], namespace_types[index].flag) < 0)
			deferred |= namespace_types[index].flag;
	if (plan->joined[NAMESPACE_USER] >= 0)
		TRY(join(plan, NAMESPACE_USER, err));
	for (enum namespace_index index = NAMESPACE_USER + 1; index < NAMESPACE_COUNT; index++)
		if (deferred & namespace_types[index].flag)
			TRY(join(plan, index, err));
	return 0;
}

static int set_dumpable(bool dumpable, struct error *err)
{
	return prctl(PR_SET_DUMPABLE, dumpable) < 0 ? fail_errno(err, "cannot change the dumpable flag") : 0;
}

/* The offsets freeze once a process is inside, so they go in between. */
static int make_time_namespace(const struct oci_linux *spec, struct error *err)
{
	if (unshare(CLONE_NEWTIME) < 0)
		return fail_errno(err, "cannot make a time namespace");
	FOR_EACH (offset, spec->time_offsets) {
		int result = procfs_write("self/timens_offsets",
					  text_format("%s %" PRId64 " %" PRIu64 "\n", offset->clock,
						      offset->secs.value, offset->nanosecs.value));

		if (result < 0)
			return fail_code(err, result, "cannot set the offset of the %s clock", offset->clock);
	}

	_cleanup_close_ int fd = procfs_follow("self/ns", "time_for_children", O_RDONLY);

	if (fd < 0 || setns(fd, CLONE_NEWTIME) < 0)
		return fail_code(err, fd < 0 ? fd : errno, "cannot enter the time namespace");
	return 0;
}

/* What we make from here on must have an owner inside. Where root is not mapped, our own id has to do. */
static int become_namespace_root(struct error *err)
{
	if ((setresgid(0, 0, 0) < 0 && errno != EINVAL) || (setresuid(0, 0, 0) < 0 && errno != EINVAL))
		return fail_errno(err, "cannot become root in the user namespace");
	return 0;
}

int namespaces_make_early(struct namespace_plan *plan, struct error *err)
{
	int early = plan->fresh & (CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNS);

	if (early == 0 || namespace_is_entered(plan, NAMESPACE_USER))
		return 0;
	plan->fresh &= ~early;
	if (plan->runtime_makes_network)
		early &= ~CLONE_NEWNET;
	return unshare(early) < 0 ? fail_errno(err, "cannot make the container's namespaces") : 0;
}

int namespaces_enter(const struct namespace_plan *plan, int channel, struct error *err)
{
	int pending = plan->fresh & ~namespaces_clone_flags(plan);

	/* No process in a container can see this one yet: it is alone in a new pid namespace, or outside. */
	TRY(join_all(plan, err));
	if ((pending & CLONE_NEWUSER) && unshare(CLONE_NEWUSER) < 0)
		return fail_errno(err, "cannot make a user namespace (see `agentbox doctor`)");
	if (plan->fresh & CLONE_NEWUSER)
		TRY(channel_ask(channel, SETUP_WANT_ID_MAPS, 0, -1, err));
	if (pending & CLONE_NEWTIME)
		TRY(make_time_namespace(plan->spec, err));
	if (namespace_is_entered(plan, NAMESPACE_USER))
		TRY(become_namespace_root(err));

	pending &= ~(CLONE_NEWUSER | CLONE_NEWTIME);
	if (pending && unshare(pending) < 0)
		return fail_errno(err, "cannot make the container's namespaces");
	return set_dumpable(false, err);
}
