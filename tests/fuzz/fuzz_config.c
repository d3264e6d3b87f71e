/*
 * A config.json, through each built-in profile, to the plan, the
 * cgroup's settings and the seccomp filters.
 */
#include "json_mutator.h"

#include <dlfcn.h>

#include "linux/cgroup/unit.h"
#include "linux/seccomp/cache.h"
#include "policy/config/validate.h"
#include "policy/plan.h"
#include "policy/profile/profile.h"

static size_t plans_made;

/* In place of the real cache, which would write to the host and hide the compiler. */
bool cache_find(const char *key, struct filter *program)
{
	(void)key;
	(void)program;
	return false;
}

void cache_store(const char *key, const char *library_path, const struct filter *program)
{
	static void *library; /* held, since loading it for each input takes most of the time */

	(void)key;
	(void)program;
	library = library ?: dlopen(library_path, RTLD_NOW);
}

static void plan_cgroup(const struct oci_config *config)
{
	const struct oci_resources *resources = &config->linux_.resources;
	cgroup_settings v1 = { 0 }, v2 = { 0 };
	unit_properties properties = { 0 };
	struct device_policy devices;
	const char *slice, *unit;
	struct error err;

	accepted(settings_for_v1(resources, &v1, &err), &err);
	if (accepted(settings_for_v2(resources, &v2, &err), &err))
		accepted(unit_add_settings(&properties, v2, true, &err), &err);
	if (accepted(device_policy_make(resources, &devices, &err), &err))
		unit_add_devices(&properties, &devices);
	if (!text_empty(config->linux_.cgroups_path) &&
	    accepted(unit_parse_path(config->linux_.cgroups_path, &slice, &unit, &err), &err) && slice)
		REQUIRE(!strstr(slice_path(slice), "/../") && !strchr(unit, '/'));
}

static void require_hardened(const struct policy *policy, const struct plan *plan)
{
	const struct capability_sets *held = &plan->process.capabilities;
	bool is_dev =
		text_equal(policy->profile->name, "dev") || text_equal(policy->profile->name, "service");
	/* CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID. */
	uint64_t kept = is_dev ? 0xeb : 0;

	REQUIRE(!((held->bounding | held->effective | held->permitted | held->inheritable | held->ambient) &
		  ~kept));
	REQUIRE(policy->config.process.no_new_privileges);
	REQUIRE(policy->private_network && policy->syscalls.enforced);
	REQUIRE(is_dev || plan->rootfs.readonly);
	REQUIRE(namespace_is_fresh(&plan->namespaces, NAMESPACE_MOUNT));
	REQUIRE(namespace_is_fresh(&plan->namespaces, NAMESPACE_PID));
	REQUIRE(policy->config.linux_.resources.pids.limit.value > 0);
}

static void plan_under(const char *name, const struct oci_config *config, bool watched)
{
	struct source_facts *sources = NEW_ARRAY(struct source_facts, config->mounts.count);
	struct facts facts = { .limits_pids = true,
			       .limits_memory = true,
			       .limits_swap = true,
			       .limits_cpu = true,
			       .sources = sources,
			       .engine.path = "/usr/bin/wasmedge",
			       .image = { .takes_tmp = true, .home = "/root", .home_writable = true } };
	struct policy policy = { 0 };
	int joined[NAMESPACE_COUNT];
	struct plan_inputs inputs = { .policy = &policy,
				      .cgroup = NEW(struct cgroup),
				      .bundle = "/bundle",
				      .rootfs = "/bundle/rootfs",
				      .joined = joined,
				      .shared_network = -1 };
	struct profile profile;
	struct filters filters;
	struct plan plan;
	struct error err;

	FOR_EACH_IN_ARRAY (fd, joined)
		*fd = -1;
	for (size_t i = 0; i < config->mounts.count; i++)
		sources[i].file.path = path_absolute("/bundle", config->mounts.items[i].source ?: "");
	REQUIRE(profile_builtin(name, &profile, &err) == 0);
	if (!accepted(profile_annotate(&profile, config->annotations, &err), &err))
		return;
	profile_rewrite(&profile, config, &facts, &policy);
	if (!accepted(changes_check(&profile, policy.changes, &err), &err) ||
	    !accepted(plan_make(&inputs, &plan, &err), &err))
		return;
	if (profile.hardened)
		require_hardened(&policy, &plan);
	plan_cgroup(&policy.config);
	if (!accepted((watched ? filters_compile_watched : filters_compile)(&policy.config.linux_.seccomp,
									    &policy.syscalls, &filters, &err),
		      &err))
		return;
	REQUIRE(!profile.hardened || filters.profile.length > 0);
	plans_made += policy.isolation == ISOLATION_NAMESPACES;
}

static void fuzz(const char *text, size_t length)
{
	oci_strings profiles = profile_builtin_names();
	struct oci_config config = { 0 };
	struct json *root;
	struct error err;

	if (!accepted(document_parse("config.json", text, length, 0, &root, &err), &err) ||
	    !accepted(document_decode(&oci_config_schema, "config.json", root, &config, &err), &err))
		return;
	require_round_trip(&oci_config_schema, &config, sizeof(config));
	if (accepted(config_validate(&config, &err), &err))
		FOR_EACH (name, profiles)
			plan_under(*name, &config, length % 2);
}
