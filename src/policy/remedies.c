/* The changes that raise a score, and which of them to advise. */
#include "policy/score.h"

#include <string.h>

#include "policy/isolation/walls.h"
#include "policy/profile/rewrite.h"

#define ANY_NETWORK (WEAK_OPEN_NETWORK | WEAK_HOST_NETWORK)
#define ANY_HOSTS (WEAK_HOSTS | WEAK_WIDE_HOSTS)
#define ANY_INBOUND (WEAK_INBOUND | WEAK_INBOUND_ANY)
#define ANY_CAPABILITIES (WEAK_CAPABILITIES | WEAK_ADDED_CAPABILITIES)
#define ANY_ROOT_WRITES (WEAK_WRITABLE_ROOT | WEAK_LASTING_ROOT)
#define UNFILTERED (WEAK_NO_FILTER | WEAK_NO_ALLOW_LIST)
#define SURELY_HARDENED                                                                               \
	(ANY_ROOT_WRITES | WEAK_KERNEL_FILES | ANY_NETWORK | ANY_CAPABILITIES | WEAK_NEW_PRIVILEGES | \
	 WEAK_PIDS | UNFILTERED)

struct score_remedy {
	unsigned ends;        /* weaknesses */
	const char *settings; /* words of the form KEY=VALUE */
	const char *config;   /* what to do to the config; it only takes away, so no profile refuses it */
	const char *profile;  /* one to use instead */
	const char *proviso;  /* what it needs of the host */
};

/* Of those that gain as much, the first is advised. So the smaller change comes first. */
static const struct score_remedy for_profiles[] = {
	{ .ends = ANY_ROOT_WRITES, .settings = "rootfs=readonly" },
	{ .ends = WEAK_VOLUMES, .config = "make these mounts read-only" },
	{ .ends = WEAK_SCRATCH_EXEC, .settings = "scratch-exec=false" },
	{ .ends = WEAK_SCRATCH_SIZE, .settings = "scratch=1GiB disk=10GiB" },
	{ .ends = WEAK_HOST_FILES,
	  .settings = "allow-mounts=none",
	  .config = "drop the mounts that need it" },
	{ .ends = WEAK_DEVICES, .settings = "allow-devices=none", .config = "drop the devices that need it" },
	{ .ends = ANY_NETWORK, .settings = "network=none" },
	{ .ends = ANY_INBOUND, .settings = "inbound=none" },
	{ .ends = ANY_NETWORK | ANY_INBOUND, .settings = "network=none inbound=none" },
	{ .ends = ANY_HOSTS, .settings = "allow-hosts=none" },
	{ .ends = ANY_HOSTS | WEAK_SECRET_HOSTS, .settings = "allow-hosts=none secrets=none" },
	{ .ends = WEAK_ROOT, .settings = "user=65534:65534" },
	{ .ends = ANY_CAPABILITIES, .settings = "capabilities=none" },
	{ .ends = ANY_CAPABILITIES,
	  .settings = "capabilities=none",
	  .config = "drop those that the config adds" },
	{ .ends = WEAK_HOST_USERS,
	  .settings = "userns=private",
	  .proviso = "a kernel that can id-map the root and the volumes" },
	{ .ends = WEAK_TIME, .settings = "timeout=1h" },
	{ .ends = WEAK_PIDS, .settings = "pids=1024" },
	{ .ends = WEAK_MEMORY, .settings = "memory=4GiB", .proviso = "a memory cgroup" },
	{ .ends = WEAK_CPU, .settings = "cpus=2", .proviso = "a cpu cgroup" },
	{ .ends = WEAK_ADDED_SYSCALLS, .settings = "allow-syscalls=none" },
	{ .ends = UNFILTERED | WEAK_NOT_STRICT, .settings = "seccomp=strict" },
	{ .ends = UNFILTERED | WEAK_HOST_KERNEL, .settings = "isolation=gvisor", .proviso = "runsc" },
	{ 0 },
};

static const struct score_remedy for_oci[] = {
	{ .ends = ANY_ROOT_WRITES, .config = "set root.readonly (--read-only)" },
	{ .ends = WEAK_VOLUMES, .config = "make these mounts read-only" },
	{ .ends = WEAK_HOST_FILES,
	  .config = "drop the mounts of the host's root, sockets, devices and kernel files" },
	{ .ends = WEAK_HOST_MOUNTS, .config = "add a mount namespace" },
	{ .ends = WEAK_DEVICES, .config = "drop the added devices and device rules" },
	{ .ends = WEAK_KERNEL_FILES,
	  .config = "list /proc/kcore in maskedPaths and /proc/sys in readonlyPaths" },
	{ .ends = WEAK_HOST_NETWORK, .config = "add a network namespace" },
	{ .ends = ANY_CAPABILITIES, .config = "drop every capability (--cap-drop ALL)" },
	{ .ends = WEAK_HOST_PROCESSES, .config = "add a pid and an ipc namespace" },
	{ .ends = WEAK_HOST_USERS, .config = "add a user namespace that maps uid 0 to another id" },
	{ .ends = WEAK_ROOT, .config = "run as another user than root (--user)" },
	{ .ends = WEAK_NEW_PRIVILEGES, .config = "set process.noNewPrivileges" },
	{ .ends = WEAK_PIDS, .config = "limit the processes (--pids-limit)" },
	{ .ends = WEAK_MEMORY, .config = "limit the memory (--memory)" },
	{ .ends = WEAK_CPU, .config = "limit the processors (--cpus)" },
	{ .ends = WEAK_NO_FILTER, .config = "add a seccomp filter that denies by default" },
	{ .ends = SURELY_HARDENED, .profile = DEFAULT_PROFILE },
	{ 0 },
};

/* Applies the remedy, and lists the settings that are not as it wants them already. */
static int change_profile(const struct score_remedy *remedy, struct profile *profile, oci_pairs *changed,
			  struct error *err)
{
	oci_strings words = strings_split(remedy->settings ?: "", " ");

	if (remedy->profile)
		TRY(profile_builtin(remedy->profile, profile, err));
	FOR_EACH (word, words) {
		const struct setting *setting = setting_find(text_copy_part(*word, strcspn(*word, "=")));
		const char *value = strchr(*word, '=') + 1;
		struct settings wanted = profile->settings;

		TRY(setting_set(setting, value, &wanted, err));
		if (!setting_loosens(setting, &profile->settings, &wanted))
			continue;
		profile->settings = wanted;
		LIST_APPEND(*changed, (struct oci_pair){ .key = setting->key, .value = value });
	}
	return 0;
}

/* What a profile would make of the policy's config, on a host that stands in the way of nothing. */
static struct policy try_profile(const struct policy *policy, const struct profile *profile)
{
	const struct wall *wall = wall_of(profile->settings.isolation);
	size_t count = policy->config.mounts.count;
	struct source_facts *sources = NEW_ARRAY(struct source_facts, count + 1);
	struct facts facts = { .limits_pids = true,
			       .limits_memory = true,
			       .limits_swap = true,
			       .limits_cpu = true,
			       .sources = sources };
	struct policy result;

	for (size_t i = 0; i < count; i++)
		sources[i].file.path = "/volume";
	FOR_EACH_IN_ARRAY (namespace, facts.namespaces)
	namespace->unknown = true;
	if (wall_needs_engine(wall))
		facts.engine.path =
			policy->isolation_engine ?: path_absolute("/usr/bin", wall->engines->program);
	profile_rewrite(profile, &policy->config, &facts, &result);
	return result;
}

static bool has_refusal(change_list changes, const char *text)
{
	FOR_EACH (change, changes)
		if (change->kind == CHANGE_REFUSAL && text_equal(change->text, text))
			return true;
	return false;
}

static bool passes_trial(const struct policy *policy, const struct score_remedy *remedy,
			 const struct profile *changed)
{
	struct policy before = try_profile(policy, policy->profile), after = try_profile(policy, changed);

	/* A refusal that both have comes from the trial's made-up facts, or is not the remedy's doing. */
	FOR_EACH (change, after.changes)
		if (change->kind == CHANGE_REFUSAL && !has_refusal(before.changes, change->text))
			return false;
	return remedy->ends != WEAK_HOST_USERS || after.private_users;
}

/* What a trial cannot show, since it would need the facts that the policy was decided by. */
static bool is_ruled_out(const struct policy *policy, unsigned weaknesses, const struct score_remedy *remedy)
{
	const struct settings *settings = &policy->profile->settings;

	if (remedy->profile)
		return weaknesses & WEAK_HOST_FILES;
	if (!policy->hardened)
		return false;
	/* `auto` has tried already. */
	if (remedy->ends == WEAK_HOST_USERS)
		return settings->userns != USERNS_HOST;
	/* `memory` has found no cgroup. */
	return remedy->ends == WEAK_CPU && (weaknesses & WEAK_MEMORY) && settings->memory != NO_LIMIT;
}

static const char *describe(const struct policy *policy, const struct score_remedy *remedy,
			    oci_pairs settings)
{
	oci_strings steps = { 0 };

	if (remedy->profile)
		LIST_APPEND(steps, text_format("use the profile \"%s\"", remedy->profile));
	FOR_EACH (setting, settings)
		LIST_APPEND(steps,
			    text_format(strings_contain(policy->profile->annotated, setting->key)
						? "set the annotation " ANNOTATION_PREFIX "%s to \"%s\""
						: "set \"%s\" to \"%s\"",
					setting->key, setting->value));
	if (remedy->config)
		LIST_APPEND(steps, remedy->config);

	const char *text = strings_join(steps, ", and ");

	if (remedy->ends == WEAK_VOLUMES)
		return text_format("%s: %.300s", text, strings_join(policy_writable_volumes(policy), ", "));
	return remedy->proviso ? text_format("%s, which needs %s", text, remedy->proviso) : text;
}

struct score_advice score_advise(const struct policy *policy, enum score_part part)
{
	unsigned weaknesses = policy_weaknesses(policy), now = score_of(weaknesses, part);
	struct score_advice best = { 0 };

	for (const struct score_remedy *remedy = policy->hardened ? for_profiles : for_oci; remedy->ends;
	     remedy++) {
		unsigned then = score_of(weaknesses & ~remedy->ends, part);
		struct profile profile = *policy->profile;
		oci_pairs settings = { 0 };
		struct error err;

		if (then <= now + best.gain || is_ruled_out(policy, weaknesses, remedy) ||
		    change_profile(remedy, &profile, &settings, &err) < 0)
			continue;
		/* A weakness that outlasts its setting is the host's doing. */
		if (remedy->settings && settings.count == 0)
			continue;
		if (remedy->config || passes_trial(policy, remedy, &profile))
			best = (struct score_advice){ .gain = then - now,
						      .text = describe(policy, remedy, settings),
						      .settings = settings };
	}
	return best;
}
