/* What a hardened profile does to a config, and to the `exec` and `update` requests that follow it. */
#include "policy/profile/rewrite.h"

#include "base/log.h"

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

static void rewrite_syscalls(struct rewrite *rewrite)
{
	const struct oci_seccomp *engine = &rewrite->config.linux_.seccomp;

	rewrite->policy.syscalls = profile_syscall_policy(rewrite->profile);
	if (!rewrite->policy.syscalls.enforced) {
		if (!engine->set)
			note(rewrite, "seccomp",
			     "no system call is filtered: the config has no filter, and the profile adds "
			     "none");
		return;
	}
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
		profile, &profile->settings, facts, *config, { .hardened = profile->hardened }
	};
}

void profile_rewrite(const struct profile *profile, const struct oci_config *config,
		     const struct facts *facts, struct rewritten *rewritten)
{
	struct rewrite rewrite = rewrite_of(profile, config, facts);

	if (profile->hardened) {
		rewrite.config.linux_.set = true;
		/*
		 * The process goes first, so that the refusal that --privileged meets is
		 * the one that names it.
		 */
		rewrite_process(&rewrite);
		rewrite_namespaces(&rewrite);
		rewrite_root(&rewrite);
		rewrite_mounts(&rewrite);
		rewrite_devices(&rewrite);
		rewrite_raw_resources(&rewrite);
		rewrite_limits(&rewrite);
		rewrite_monitor(&rewrite);
		rewrite_syscalls(&rewrite);
		judge_cache_allocation(&rewrite);
		judge_annotations(&rewrite);
	}
	*rewritten = (struct rewritten){ rewrite.config, rewrite.policy, rewrite.changes };
}

static int check_changes(const struct rewrite *rewrite, struct error *err)
{
	TRY(changes_check(rewrite->profile, rewrite->changes, err));
	FOR_EACH (change, rewrite->changes)
		log_debug("profile \"%s\": %s", rewrite->profile->name, change->text);
	return 0;
}

int profile_apply_to_exec(const struct profile *profile, const struct oci_config *saved,
			  struct oci_process *process, struct error *err)
{
	struct facts facts = { 0 };
	struct rewrite rewrite = rewrite_of(profile, saved, &facts);
	uint64_t pids = profile->settings.pids;

	if (!profile->hardened)
		return 0;
	rewrite.config.process = *process;
	rewrite_process(&rewrite);
	/* With no limit among the saved resources, the container relies on the rlimit. */
	if (pids != NO_LIMIT && saved->linux_.resources.pids.limit.value <= 0) {
		FOR_EACH (rlimit, saved->process.rlimits)
			if (text_equal(rlimit->type, "RLIMIT_NPROC") && rlimit->hard < pids)
				pids = rlimit->hard;
		facts.root_is_host_root = host_root_is_real();
		limit_pids_by_rlimit(&rewrite, pids);
	}
	TRY(check_changes(&rewrite, err));
	*process = rewrite.config.process;
	return 0;
}

int profile_apply_to_update(const struct profile *profile, const struct oci_config *saved,
			    struct oci_resources *resources, struct error *err)
{
	struct facts facts = { .allowed_devices = host_devices_matching(profile->settings.allow_devices) };
	struct rewrite rewrite =
		rewrite_of(profile, &(struct oci_config){ .linux_.resources = *resources }, &facts);

	if (!profile->hardened)
		return 0;
	rewrite_devices(&rewrite);
	rewrite_raw_resources(&rewrite);
	rewrite_updated_limits(&rewrite, &saved->linux_.resources);
	TRY(check_changes(&rewrite, err));
	*resources = rewrite.config.linux_.resources;
	return 0;
}
