/* What a process has besides its credentials: limits, scheduling, labels and a keyring. */
#include "linux/process/process_steps.h"

#include <inttypes.h>
#include <linux/keyctl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

#define NICE_ZERO 20 /* as RLIMIT_NICE counts */
#define IO_PRIORITY_OF_PROCESS 1
/* A new session keyring's permissions, plus the owner's right to search it, so that `exec` can find it. */
#define KEYRING_PERMISSIONS 0x3f1b0000

int process_grant(const struct process_plan *plan, pid_t pid, struct error *err)
{
	const struct oci_int *score = &plan->spec->oom_score_adj;
	int result = score->set ? procfs_write(text_format("%d/oom_score_adj", pid),
					       text_format("%" PRId64, score->value))
				: 0;

	if (result < 0)
		return fail_code(err, result, "cannot set oomScoreAdj to %" PRId64, score->value);

	/* Only raise limits here. A low one would break set-up, so process_restrict lowers them later. */
	FOR_EACH (limit, plan->rlimits) {
		struct rlimit current;

		if (getrlimit(limit->resource, &current) < 0)
			return fail_errno(err, "cannot read %s", limit->name);

		struct rlimit raised = { .rlim_cur = current.rlim_cur, .rlim_max = limit->hard };

		if (limit->hard > current.rlim_max && prlimit(pid, limit->resource, &raised, NULL) < 0)
			return fail_errno(err, "cannot raise %s to %" PRIu64, limit->name, limit->hard);
	}
	return 0;
}

/*
 * The profile refuses a raised RLIMIT_RTPRIO or RLIMIT_NICE in a config, but the process could still inherit
 * one from the caller, as desktop sessions often have them.
 */
static int give_up_priority(struct error *err)
{
	struct rlimit nice;

	if (setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0 }) < 0 || getrlimit(RLIMIT_NICE, &nice) < 0 ||
	    setrlimit(RLIMIT_NICE, &(struct rlimit){ .rlim_cur = MIN(nice.rlim_cur, NICE_ZERO),
						     .rlim_max = MIN(nice.rlim_max, NICE_ZERO) }) < 0)
		return fail_errno(err, "cannot give up the right to a higher priority");
	return 0;
}

int process_restrict(const struct process *process, struct error *err)
{
	FOR_EACH (limit, process->plan->rlimits)
		if (setrlimit(limit->resource,
			      &(struct rlimit){ .rlim_cur = limit->soft, .rlim_max = limit->hard }) < 0)
			return fail_errno(err, "cannot set %s", limit->name);
	if (process->hardened)
		TRY(give_up_priority(err));
	if (process->plan->spec->no_new_privileges &&
	    (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1))
		return fail_errno(err, "cannot set no_new_privs");
	return 0;
}

int process_set_cpus(pid_t pid, const struct bitmap *cpus, struct error *err)
{
	struct bitmap all;

	/* Without `cpus`, ask for every CPU: the kernel cuts the mask down to the cpuset. */
	memset(&all, 0xff, sizeof(all));
	if (syscall(SYS_sched_setaffinity, pid, sizeof(all), cpus ?: &all) < 0 && cpus)
		return fail_errno(err, "cannot apply process.execCPUAffinity");
	return 0;
}

static int set_scheduling(const struct process_plan *plan, struct error *err)
{
	if (plan->scheduling.size == 0 || syscall(SYS_sched_setattr, 0, &plan->scheduling, 0) == 0)
		return 0;
	if (errno == EPERM && plan->has_cpuset && text_equal(plan->spec->scheduler.policy, "SCHED_DEADLINE"))
		return fail(err, EPERM,
			    "process scheduler can't be used together with AllowedCPUs: SCHED_DEADLINE needs "
			    "every CPU, so remove linux.resources.cpu.cpus");
	return fail_errno(err, "cannot apply process.scheduler");
}

int attributes_apply(const struct process_plan *plan, struct error *err)
{
	TRY(set_scheduling(plan, err));
	if (plan->io_priority.set &&
	    syscall(SYS_ioprio_set, IO_PRIORITY_OF_PROCESS, 0, plan->io_priority.value) < 0)
		return fail_errno(err, "cannot apply process.ioPriority");
	if (plan->personality.set && personality((unsigned long)plan->personality.value) < 0)
		return fail_errno(err, "cannot apply linux.personality");
	if (plan->memory_mode.set && syscall(SYS_set_mempolicy, plan->memory_mode.value, plan->memory_nodes,
					     plan->memory_nodes ? BITMAP_BITS : 0) < 0)
		return fail_errno(err, "cannot apply linux.memoryPolicy");
	return 0;
}

int process_check_labels(const struct oci_process *spec, struct error *err)
{
	const char *profile = spec->apparmor_profile;

	if (!text_empty(profile) && !text_equal(profile, "unconfined") && !host_has_apparmor())
		return fail(err, ENOTSUP, "process.apparmorProfile: \"%s\" is asked for, but AppArmor is off",
			    profile);
	if (!text_empty(spec->selinux_label) && !host_has_selinux())
		return fail(err, ENOTSUP, "process.selinuxLabel: a label is asked for, but SELinux is off");
	return 0;
}

int labels_apply(const struct oci_process *spec, struct error *err)
{
	const char *profile = spec->apparmor_profile;
	int result = text_empty(profile)
			     ? 0
			     : procfs_write("self/attr/apparmor/exec", text_format("exec %s", profile));

	/* On a host without AppArmor, a process is unconfined already. */
	if ((result == -ENOENT || result == -EINVAL) && text_equal(profile, "unconfined"))
		result = 0;
	if (result == -ENOENT)
		return fail(err, ENOENT, "process.apparmorProfile: the profile \"%s\" is not loaded",
			    profile);
	if (result < 0)
		return fail_code(err, result, "cannot apply the AppArmor profile \"%s\"", profile);

	result = text_empty(spec->selinux_label) ? 0 : procfs_write("self/attr/exec", spec->selinux_label);
	return result < 0
		       ? fail_code(err, result, "cannot apply the SELinux label \"%s\"", spec->selinux_label)
		       : 0;
}

int process_join_keyring(const struct process_plan *plan, const char *id, struct error *err)
{
	const char *label = plan->spec->selinux_label;
	int result = text_empty(label) ? 0 : procfs_write("self/attr/keycreate", label);

	if (result < 0 && result != -ENOENT && result != -EACCES)
		return fail_code(err, result, "cannot label the session keyring");

	long keyring =
		syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, id ? text_format("_ses.%s", id) : NULL);

	if (keyring < 0 && errno == ENOSYS)
		return 0;
	if (keyring < 0 || (id && syscall(SYS_keyctl, KEYCTL_SETPERM, keyring, KEYRING_PERMISSIONS) < 0))
		return fail_errno(err, "cannot make a session keyring (see --no-new-keyring)");
	return 0;
}
