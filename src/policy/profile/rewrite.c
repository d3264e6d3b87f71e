/* What a hardened profile does to a config, and to the `exec` and `update` requests that follow it. */
#include "policy/profile/rewrite.h"

#include "base/log.h"
#include "policy/config/mount_options.h"
#include "policy/config/validate.h"
#include "policy/isolation/walls.h"

static void judge_annotations(struct rewrite *rewrite)
{
	/* What Podman and CRI-O send. Any other property could lift a limit or the device policy. */
	oci_strings harmless = STRINGS("After", "CollectMode", "DefaultDependencies", "KillSignal",
				       "TimeoutStopSec", "TimeoutStopUSec");

	FOR_EACH (annotation, rewrite->config.annotations) {
		const char *property = text_after(annotation->key, "org.systemd.property.");

		if (property && !strings_contain(harmless, property))
			refuse(rewrite, NULL,
			       "the annotation %.100s: a unit property can undo the "
			       "profile; " ONLY_UNHARDENED,
			       annotation->key);
	}
	/* An image or a pod's author can set an annotation too, so it does not show what the caller wants. */
	if (config_keeps_groups(&rewrite->config))
		refuse(rewrite, NULL,
		       "--group-add keep-groups (%s): the workload would get the engine's groups on the "
		       "host; drop it, or use the unhardened runtime agentbox-oci",
		       KEEP_GROUPS_ANNOTATION);
}

/* The runtime reads these two from their sources on the host, where a link leads to a file never judged. */
static void judge_resolver_files(struct rewrite *rewrite)
{
	oci_strings files = STRINGS("/etc/hosts", "/etc/resolv.conf");

	FOR_EACH (mount, rewrite->config.mounts) {
		const char *destination = path_clean(mount->destination);
		struct mount_options options;

		if (!strings_contain(files, destination))
			continue;
		mount_options_parse(mount, &options);
		if (options.source_nofollow)
			refuse(rewrite, NULL,
			       "copy-symlink or src-nofollow at %s: the runtime reads that file; bind it "
			       "without the option",
			       destination);
	}
}

static void judge_cache_allocation(struct rewrite *rewrite)
{
	const struct oci_intel_rdt *rdt = &rewrite->config.linux_.intel_rdt;

	if (!text_empty(rdt->l3_cache_schema) || !text_empty(rdt->mem_bw_schema) || rdt->schemata.count > 0)
		refuse(rewrite, NULL,
		       "intelRdt schemata: they divide the host's caches; name an existing class in closID "
		       "alone");
}

static bool wants_listener(const struct oci_seccomp *seccomp)
{
	FOR_EACH (rule, seccomp->syscalls)
		if (text_equal(rule->action, "SCMP_ACT_NOTIFY"))
			return true;
	return text_equal(seccomp->default_action, "SCMP_ACT_NOTIFY");
}

/*
 * A filter cannot see the mode that openat2 is given. That does no harm if a new file loses its setuid bit as
 * soon as it gets any content.
 */
static void allow_openat2(struct rewrite *rewrite)
{
	oci_strings *additions = &rewrite->policy.syscalls.additions;

	if (strings_contain(*additions, "openat2"))
		return;
	if (strings_contain(rewrite->settings->capabilities, "CAP_FSETID") ||
	    rewrite->facts->fallocate_keeps_setuid)
		note(rewrite, "allow-syscalls",
		     "openat2 gets ENOSYS, since %s it could make a setuid program; list it in "
		     "\"allow-syscalls\" to accept the risk",
		     rewrite->facts->fallocate_keeps_setuid ? "before Linux 6.1.2" : "with CAP_FSETID");
	else
		LIST_APPEND(*additions, "openat2");
}

static void rewrite_syscalls(struct rewrite *rewrite)
{
	const struct oci_seccomp *engine = &rewrite->config.linux_.seccomp;

	if (!rewrite->policy.syscalls.enforced) {
		if (!engine->set)
			note(rewrite, "seccomp",
			     "no system call is filtered: the config has no filter, and the profile adds "
			     "none");
		return;
	}
	allow_openat2(rewrite);
	if (wants_listener(engine))
		refuse(rewrite, "seccomp",
		       "SCMP_ACT_NOTIFY: its listener would act for the workload from outside; set "
		       "\"seccomp\" to \"engine\" to accept the risk");
	changed(rewrite, "seccomp", "added the \"%s\" allow-list of system calls",
		setting_text(setting_find("seccomp"), rewrite->settings));
}

static struct rewrite rewrite_of(const struct profile *profile, const struct oci_config *config,
				 const struct facts *facts)
{
	return (struct rewrite){
		.profile = profile,
		.settings = &profile->settings,
		.facts = facts,
		.config = *config,
		.policy = { .profile = profile, .hardened = profile->hardened },
	};
}

static void rewrite_caller(struct rewrite *rewrite)
{
	const struct caller_facts *caller = &rewrite->facts->caller;

	if (caller->no_pivot)
		refuse(rewrite, NULL,
		       "--no-pivot: the host's mounts would stay beneath the root; " ONLY_UNHARDENED);
	if (caller->service.notify_directory)
		note(rewrite, NULL, "NOTIFY_SOCKET is mounted at /run/notify, and passes on only READY=1");
}

void profile_rewrite(const struct profile *profile, const struct oci_config *config,
		     const struct facts *facts, struct policy *policy)
{
	struct rewrite rewrite = rewrite_of(profile, config, facts);

	if (profile->hardened) {
		rewrite.config.linux_.set = true;
		rewrite.policy.syscalls = profile_syscall_policy(profile);
		/* --privileged breaks several rules, and only the process's refusal names that flag. */
		rewrite_process(&rewrite);
		rewrite_patterns(&rewrite);
		rewrite_namespaces(&rewrite);
		rewrite_users(&rewrite);
		rewrite_layout(&rewrite);
		rewrite_root(&rewrite);
		rewrite_mounts(&rewrite);
		judge_mount_points(&rewrite);
		pin_ways_in_box(&rewrite);
		judge_resolver_files(&rewrite);
		rewrite_devices(&rewrite);
		rewrite_raw_resources(&rewrite);
		rewrite_limits(&rewrite);
		rewrite_monitor(&rewrite);
		rewrite_secrets(&rewrite);
		rewrite_syscalls(&rewrite);
		judge_cache_allocation(&rewrite);
		judge_annotations(&rewrite);
		rewrite_caller(&rewrite);
		judge_users(&rewrite);
		rewrite_isolation(&rewrite);
	}
	if (wall_name_warning(profile))
		note(&rewrite, "isolation", "%s", wall_name_warning(profile));
	*policy = rewrite.policy;
	policy->config = rewrite.config;
	policy->changes = rewrite.changes;
	policy->service = facts->caller.service;
	policy->no_pivot = facts->caller.no_pivot;
}

static int check_changes(const struct rewrite *rewrite, struct error *err)
{
	TRY(changes_check(rewrite->profile, rewrite->changes, err));
	FOR_EACH (change, rewrite->changes)
		log_debug("profile \"%s\": %s", rewrite->profile->name, change->text);
	return 0;
}

/* The waiting runtime has CAP_SYS_ADMIN and no filter, and these two capabilities let a process trace it. */
static void judge_early_exec(struct rewrite *rewrite)
{
	static const char *const tracing[] = { "CAP_SYS_ADMIN", "CAP_SYS_PTRACE" };
	const struct oci_capabilities *kept = &rewrite->config.process.capabilities;

	FOR_EACH_IN_ARRAY (name, tracing)
		if (strings_contain(kept->permitted, *name) || strings_contain(kept->bounding, *name))
			refuse(rewrite, NULL,
			       "a process with %s before `start`: it could take over the waiting runtime; "
			       "start the container first",
			       *name);
}

int profile_apply_to_exec(const struct policy *policy, const struct facts *facts, struct oci_process *process,
			  struct error *err)
{
	const struct profile *profile = policy->profile;
	const struct oci_config *saved = &policy->config;
	struct rewrite rewrite = rewrite_of(profile, saved, facts);
	uint64_t pids = profile->settings.pids;

	if (!profile->hardened)
		return 0;
	rewrite.config.process = *process;
	rewrite_process(&rewrite);
	judge_exec_users(&rewrite, policy);
	set_secret_variables(&policy->secrets, &rewrite.config.process);
	judge_command(&rewrite, process->args);
	if (facts->caller.before_start)
		judge_early_exec(&rewrite);
	/* With no limit among the saved resources, the container relies on the rlimit. */
	if (pids != NO_LIMIT && saved->linux_.resources.pids.limit.value <= 0) {
		FOR_EACH (rlimit, saved->process.rlimits)
			if (text_equal(rlimit->type, "RLIMIT_NPROC") && rlimit->hard < pids)
				pids = rlimit->hard;
		limit_pids_by_rlimit(&rewrite, pids);
	}
	if (wall_of(policy->isolation)->rewrite_exec)
		wall_of(policy->isolation)->rewrite_exec(&rewrite, policy);
	TRY(check_changes(&rewrite, err));
	*process = rewrite.config.process;
	return 0;
}

int profile_apply_to_update(const struct policy *policy, const struct facts *facts, struct update *update,
			    struct error *err)
{
	struct oci_config asked = {
		.linux_.resources = update->resources,
		.linux_.intel_rdt = { .l3_cache_schema = update->l3_cache_schema,
				      .mem_bw_schema = update->mem_bw_schema },
	};
	struct rewrite rewrite = rewrite_of(policy->profile, &asked, facts);

	if (!policy->hardened)
		return 0;
	rewrite_devices(&rewrite);
	rewrite_raw_resources(&rewrite);
	rewrite_updated_limits(&rewrite, &policy->config.linux_.resources);
	judge_cache_allocation(&rewrite);
	if (wall_of(policy->isolation)->rewrite_update)
		wall_of(policy->isolation)->rewrite_update(&rewrite, policy);
	TRY(check_changes(&rewrite, err));
	update->resources = rewrite.config.linux_.resources;
	return 0;
}
