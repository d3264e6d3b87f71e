/* Applies the profile to the process: its user, its capabilities, and its scheduling priorities. */
#include <linux/capability.h>

#include "policy/config/capabilities.h"
#include "policy/profile/rewrite.h"

#define CAPABILITY(name) ((uint64_t)1 << CAP_##name)
#define OOM_EXEMPT (-1000)
#define RLIMIT_NICE_NEUTRAL 20

/*
 * Docker, containerd or Podman adds these to every container. The user did not ask for them, so the profile
 * drops them where it would refuse any other.
 */
static const uint64_t engine_defaults = CAPABILITY(AUDIT_WRITE) | CAPABILITY(CHOWN) |
					CAPABILITY(DAC_OVERRIDE) | CAPABILITY(FOWNER) | CAPABILITY(FSETID) |
					CAPABILITY(KILL) | CAPABILITY(MKNOD) | CAPABILITY(NET_BIND_SERVICE) |
					CAPABILITY(NET_RAW) | CAPABILITY(SETFCAP) | CAPABILITY(SETGID) |
					CAPABILITY(SETPCAP) | CAPABILITY(SETUID) | CAPABILITY(SYS_CHROOT);

static const uint64_t signs_of_privileged =
	CAPABILITY(SYS_ADMIN) | CAPABILITY(SYS_BOOT) | CAPABILITY(SYS_MODULE) | CAPABILITY(SYS_RAWIO);

/*
 * The system calls without which a capability is useless. Keeping the capability also allows the `implied`
 * ones. The others expose much more of the kernel, and must be listed in "allow-syscalls".
 */
static const struct {
	const char *capability, *syscalls;
	bool implied;
} capability_syscalls[] = {
	{ "CAP_SYS_CHROOT", "chroot", true },
	{ "CAP_SYS_PTRACE", "ptrace,process_vm_readv,process_vm_writev", true },
	{ "CAP_BPF", "bpf", false },
	{ "CAP_PERFMON", "perf_event_open", false },
	{ "CAP_SYS_ADMIN", "mount,umount2,unshare,setns", false },
	{ "CAP_SYS_BOOT", "reboot", false },
	{ "CAP_SYS_MODULE", "init_module,finit_module,delete_module", false },
	{ "CAP_SYS_PACCT", "acct", false },
	{ "CAP_SYS_TIME", "clock_settime,settimeofday", false },
	{ "CAP_SYSLOG", "syslog", false },
};

struct syscall_policy profile_syscall_policy(const struct profile *profile)
{
	const struct settings *settings = &profile->settings;
	struct syscall_policy policy = { 0 };

	if (!profile->hardened)
		return policy;
	policy = (struct syscall_policy){ .enforced = settings->seccomp != SYSCALLS_ENGINE,
					  .list = settings->seccomp,
					  .additions = settings->allow_syscalls };
	/* Such a profile is for installing packages, and dpkg and rpm give up when a chmod fails. */
	policy.drops_setuid = policy.enforced && settings->rootfs != ROOTFS_READONLY &&
			      strings_contain(settings->capabilities, "CAP_FOWNER");
	LIST_UNSHARE(policy.additions);
	FOR_EACH_IN_ARRAY (row, capability_syscalls) {
		if (!row->implied || !strings_contain(settings->capabilities, row->capability))
			continue;

		oci_strings syscalls = strings_split(row->syscalls, ",");

		FOR_EACH (name, syscalls)
			if (!strings_contain(policy.additions, *name))
				LIST_APPEND(policy.additions, *name);
	}
	return policy;
}

/* Unknown names have no bit, so they are dropped. */
static uint64_t mask_of(oci_strings names)
{
	uint64_t mask = 0;

	FOR_EACH (name, names) {
		int number = capability_number(*name);

		mask |= number < 0 ? 0 : (uint64_t)1 << number;
	}
	return mask;
}

bool exceeds_engine_defaults(oci_strings capabilities)
{
	return mask_of(capabilities) & ~engine_defaults;
}

static oci_strings names_of(uint64_t mask)
{
	oci_strings all = mask ? capability_names() : (oci_strings){ 0 }, names = { 0 };

	for (size_t number = 0; number < all.count; number++)
		if (mask >> number & 1)
			LIST_APPEND(names, all.items[number]);
	return names;
}

static void note_missing_syscalls(struct rewrite *rewrite, oci_strings kept)
{
	FOR_EACH_IN_ARRAY (row, capability_syscalls)
		if (!row->implied && strings_contain(kept, row->capability) &&
		    rewrite->settings->seccomp != SYSCALLS_ENGINE &&
		    !strings_contain(rewrite->settings->allow_syscalls,
				     strings_split(row->syscalls, ",").items[0]))
			note(rewrite, "allow-syscalls",
			     "%s is kept, but its system calls are not allowed: %s", row->capability,
			     row->syscalls);
}

static void rewrite_capabilities(struct rewrite *rewrite)
{
	struct oci_capabilities *capabilities = &rewrite->config.process.capabilities;
	oci_strings *sets[] = { &capabilities->bounding, &capabilities->effective, &capabilities->permitted,
				&capabilities->inheritable, &capabilities->ambient };
	uint64_t allowed = mask_of(rewrite->settings->capabilities), asked = 0;

	FOR_EACH_IN_ARRAY (set, sets) {
		uint64_t mask = mask_of(**set);

		asked |= mask;
		**set = names_of(mask & allowed);
	}
	capabilities->set = true;

	uint64_t dropped = asked & ~allowed & engine_defaults, refused = asked & ~allowed & ~engine_defaults;

	if (refused && (asked & signs_of_privileged) == signs_of_privileged)
		refuse(rewrite, "capabilities",
		       "a privileged process (--privileged): it asks for every capability; drop the flag, "
		       "and list what the work needs in \"capabilities\", \"allow-devices\" and "
		       "\"allow-mounts\"");
	else if (refused)
		refuse(rewrite, "capabilities",
		       "the added %s %s; list %s in \"capabilities\" to accept the risk",
		       refused & (refused - 1) ? "capabilities" : "capability",
		       strings_join(names_of(refused), ", "), refused & (refused - 1) ? "them" : "it");
	if (dropped) {
		changed(rewrite, "capabilities", "dropped %s", strings_join(names_of(dropped), ", "));
		note(rewrite, "capabilities",
		     "--cap-add of a dropped capability has no effect, as engines send those by default; "
		     "list it in \"capabilities\"");
	}
	if (asked & allowed)
		note_missing_syscalls(rewrite, names_of(asked & allowed));
}

struct oci_user profile_final_user(const struct profile *profile, const struct oci_user *user)
{
	const struct user_choice *choice = &profile->settings.user;

	/* Root's supplementary groups, such as disk, are dropped too. */
	if (choice->set && user->uid == 0)
		return (struct oci_user){
			.set = true, .uid = choice->uid, .gid = choice->gid, .umask = user->umask
		};
	return *user;
}

static void rewrite_user(struct rewrite *rewrite)
{
	struct oci_process *process = &rewrite->config.process;
	struct oci_capabilities *capabilities = &process->capabilities;
	const struct oci_linux *linux_ = &rewrite->config.linux_;
	struct oci_user user = profile_final_user(rewrite->profile, &process->user);
	uint32_t outside;

	if (user.uid == process->user.uid && user.gid == process->user.gid &&
	    user.additional_gids.count == process->user.additional_gids.count)
		return;
	if (!id_outside(linux_->uid_mappings, user.uid, &outside) ||
	    !id_outside(linux_->gid_mappings, user.gid, &outside))
		refuse(rewrite, "user",
		       "to run as root, and the user namespace does not map %u:%u; map those ids, or set "
		       "\"user\" to \"engine\"",
		       user.uid, user.gid);
	process->user = user;
	changed(rewrite, "user", "runs the process as %u:%u instead of root", user.uid, user.gid);

	/* Across execve, a user other than root keeps only the capabilities in the ambient set. */
	uint64_t kept = mask_of(capabilities->permitted) & mask_of(capabilities->bounding);

	capabilities->inheritable = names_of(mask_of(capabilities->inheritable) | kept);
	capabilities->ambient = names_of(mask_of(capabilities->ambient) | kept);
}

/* Describes a setting that would let the workload starve the host or escape the OOM killer, or gives NULL. */
static const char *claim_on_host(const struct oci_process *process)
{
	const char *policy = process->scheduler.policy;

	if (policy &&
	    !strings_contain((oci_strings)STRINGS("SCHED_OTHER", "SCHED_BATCH", "SCHED_IDLE"), policy))
		return text_format("the real-time scheduling policy %.64s", policy);
	if (process->scheduler.nice.value < 0)
		return "a negative nice value";
	if (text_equal(process->io_priority.class, "IOPRIO_CLASS_RT"))
		return "the real-time I/O class";
	if (process->oom_score_adj.value <= OOM_EXEMPT)
		return "an oomScoreAdj of -1000";
	FOR_EACH (rlimit, process->rlimits)
		if ((text_equal(rlimit->type, "RLIMIT_RTPRIO") && rlimit->hard > 0) ||
		    (text_equal(rlimit->type, "RLIMIT_NICE") && rlimit->hard > RLIMIT_NICE_NEUTRAL))
			return text_format("a raised %s", rlimit->type);
	return NULL;
}

void rewrite_process(struct rewrite *rewrite)
{
	struct oci_process *process = &rewrite->config.process;
	const char *claim = claim_on_host(process);

	rewrite_capabilities(rewrite);
	rewrite_user(rewrite);
	if (!process->no_new_privileges)
		changed(rewrite, NULL, "set noNewPrivileges");
	process->no_new_privileges = true;
	if (claim)
		refuse(rewrite, NULL,
		       "%s: it puts the workload ahead of the host's processes; " ONLY_UNHARDENED, claim);
}
