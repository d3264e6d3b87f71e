/*
 * What a policy leaves open. Under a hardened profile, what a setting admits counts whether or not this
 * config asks for it, since `exec` and `update` may. Under `oci` there is only the config.
 */
#include "policy/score.h"

#include "policy/config/host_rules.h"
#include "policy/config/mount_options.h"
#include "policy/profile/rewrite.h"

static unsigned when(bool condition, unsigned weaknesses)
{
	return condition ? weaknesses : 0;
}

static bool is_within_any(const char *path, oci_strings directories)
{
	FOR_EACH (directory, directories)
		if (path_within(path, path_clean(*directory)))
			return true;
	return false;
}

static bool is_layer(const struct policy *policy, const char *destination)
{
	FOR_EACH (layer, policy->box.layers)
		if (text_equal(layer->destination, destination))
			return true;
	return false;
}

oci_strings policy_writable_volumes(const struct policy *policy)
{
	/* Engines make these for each container, and the runtime the last. */
	oci_strings own = STRINGS("/dev", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf",
				  "/run/.containerenv", "/run/notify"),
		    volumes = { 0 };

	FOR_EACH (mount, policy->config.mounts) {
		const char *destination = path_clean(mount->destination);
		struct mount_options options;

		mount_options_parse(mount, &options);
		if (options.bind && !mount_options_readonly(&options) && !is_within_any(destination, own) &&
		    !is_layer(policy, destination))
			LIST_APPEND(volumes, destination);
	}
	return volumes;
}

/* By its name, since nothing has examined the sources under `oci`. A relative one is in the bundle. */
static bool reaches_the_host(const struct oci_mount *mount)
{
	const char *source = path_clean(path_absolute("/bundle", mount->source ?: ""));
	oci_strings above_sockets = STRINGS("/", "/run", "/var", "/var/run");
	oci_strings kernels = STRINGS("/proc", "/sys/fs/bpf", "/sys/kernel/debug", "/sys/kernel/tracing");
	oci_strings usual_devices = STRINGS("/dev/full", "/dev/null", "/dev/random", "/dev/shm", "/dev/tty",
					    "/dev/urandom", "/dev/zero");
	struct mount_options options;

	mount_options_parse(mount, &options);
	if (!options.bind)
		return !mount_type_is_harmless(mount->type, mount_options_readonly(&options));
	if (path_within(source, "/dev"))
		return !is_within_any(source, usual_devices);
	return strings_contain(above_sockets, source) || text_ends_with(source, ".sock") ||
	       is_within_any(source, kernels) ||
	       (path_within(source, "/sys") && !mount_options_readonly(&options));
}

static bool has_unusual_device(const struct oci_config *config)
{
	static const struct facts none;
	struct rewrite trial = { .facts = &none, .config = *config };

	rewrite_devices(&trial);
	FOR_EACH (change, trial.changes)
		if (change->kind == CHANGE_REFUSAL)
			return true;
	return false;
}

/* Those of a config that no profile has judged. A hardened one has none, unless a setting admits them. */
static unsigned weak_config(const struct oci_config *config)
{
	const struct oci_linux *linux_ = &config->linux_;
	const struct oci_capabilities *has = &config->process.capabilities;
	const oci_strings sets[] = { has->bounding, has->permitted };
	unsigned found = when(!config_namespace(config, NAMESPACE_MOUNT), WEAK_HOST_MOUNTS) |
			 when(has_unusual_device(config), WEAK_DEVICES) |
			 when(!is_within_any("/proc/kcore", linux_->masked_paths) ||
				      !is_within_any("/proc/sys", linux_->readonly_paths),
			      WEAK_KERNEL_FILES) |
			 when(!config->process.no_new_privileges, WEAK_NEW_PRIVILEGES);

	/* Only a profile's settings close these. */
	found |= WEAK_SCRATCH_EXEC | WEAK_OPEN_NETWORK | WEAK_NOT_STRICT;
	FOR_EACH (mount, config->mounts)
		found |= when(reaches_the_host(mount), WEAK_HOST_FILES);
	FOR_EACH_IN_ARRAY (set, sets)
		found |= when(set->count > 0, WEAK_CAPABILITIES) |
			 when(exceeds_engine_defaults(*set), WEAK_ADDED_CAPABILITIES);
	return found;
}

static bool has_wide_host(oci_strings hosts)
{
	host_rules rules;
	struct error err;

	if (host_rules_parse(hosts, &rules, &err) < 0)
		return true;
	FOR_EACH (rule, rules)
		if (rule->kind == HOST_RULE_DOMAIN ||
		    (rule->kind == HOST_RULE_RANGE && rule->range.bits < 128))
			return true;
	return false;
}

static unsigned weak_settings(const struct settings *settings)
{
	return when(settings->allow_mounts.count > 0, WEAK_HOST_FILES) |
	       when(settings->allow_devices.count > 0, WEAK_DEVICES) |
	       when(settings->scratch_exec, WEAK_SCRATCH_EXEC) |
	       when(settings->scratch == NO_LIMIT, WEAK_SCRATCH_SIZE) |
	       when(settings->network == NETWORK_ENGINE, WEAK_OPEN_NETWORK) |
	       when(settings->allow_hosts.count > 0, WEAK_HOSTS) |
	       when(has_wide_host(settings->allow_hosts), WEAK_WIDE_HOSTS) |
	       when(settings->secrets.count > 0, WEAK_SECRET_HOSTS) |
	       when(settings->inbound.count > 0, WEAK_INBOUND) |
	       when(strings_contain(settings->inbound, INBOUND_ANY), WEAK_INBOUND_ANY) |
	       when(settings->capabilities.count > 0, WEAK_CAPABILITIES) |
	       when(exceeds_engine_defaults(settings->capabilities), WEAK_ADDED_CAPABILITIES) |
	       when(settings->seccomp != SYSCALLS_STRICT, WEAK_NOT_STRICT) |
	       when(settings->allow_syscalls.count > 0, WEAK_ADDED_SYSCALLS);
}

static unsigned weak_files(const struct policy *policy)
{
	bool writable = !policy->config.root.readonly;

	return when(policy_writable_volumes(policy).count > 0, WEAK_VOLUMES) |
	       when(writable, WEAK_WRITABLE_ROOT) |
	       when(writable && policy->root.kind == ROOT_AS_GIVEN, WEAK_LASTING_ROOT) |
	       when(policy->box.directory && policy->monitor.disk == NO_LIMIT, WEAK_SCRATCH_SIZE);
}

/* A namespace that is joined by path is taken for another container's. */
static unsigned weak_namespaces(const struct policy *policy)
{
	const struct oci_config *config = &policy->config;
	uint32_t root;
	bool own_root = config->linux_.uid_mappings.count > 0 && config_namespace(config, NAMESPACE_USER) &&
			(!id_outside(config->linux_.uid_mappings, 0, &root) || root != 0);

	return when(!policy->private_network && !config_namespace(config, NAMESPACE_NETWORK),
		    WEAK_HOST_NETWORK) |
	       when(!policy->private_users && !own_root, WEAK_HOST_USERS) |
	       when(!config_namespace(config, NAMESPACE_PID) || !config_namespace(config, NAMESPACE_IPC),
		    WEAK_HOST_PROCESSES) |
	       when(profile_final_user(policy->profile, &config->process.user).uid == 0, WEAK_ROOT);
}

static unsigned weak_limits(const struct policy *policy)
{
	const struct settings *settings = &policy->profile->settings;
	/* Under `oci`, limits may still be in `unified`. */
	struct rewrite folded = { .settings = settings, .config = policy->config };
	const struct oci_resources *resources = &folded.config.linux_.resources;

	rewrite_raw_resources(&folded);
	/* Without a cgroup, `pids` is an rlimit or a refusal, and `memory` may be only a note. */
	return when(resources->pids.limit.value <= 0 && settings->pids == NO_LIMIT, WEAK_PIDS) |
	       when(resources->memory.limit.value <= 0, WEAK_MEMORY) |
	       when(resources->cpu.quota.value <= 0 && policy->monitor.cpu_time_ms == NO_LIMIT, WEAK_CPU) |
	       when(policy->monitor.timeout_ms == NO_LIMIT, WEAK_TIME);
}

static unsigned weak_syscalls(const struct policy *policy)
{
	const struct oci_seccomp *engine = &policy->config.linux_.seccomp;
	bool denies = engine->set && !text_equal(engine->default_action, "SCMP_ACT_ALLOW") &&
		      !text_equal(engine->default_action, "SCMP_ACT_LOG");

	/* QEMU does not make an emulated processor a boundary. */
	bool is_emulated = policy->isolation == ISOLATION_MICROVM &&
			   policy->profile->settings.vm_accel == VM_ACCEL_EMULATED;

	if (policy->isolation != ISOLATION_NAMESPACES && !is_emulated)
		return 0;
	return WEAK_HOST_KERNEL |
	       when(!policy->syscalls.enforced, WEAK_NO_ALLOW_LIST | when(!denies, WEAK_NO_FILTER));
}

unsigned policy_weaknesses(const struct policy *policy)
{
	return (policy->hardened ? weak_settings(&policy->profile->settings) : weak_config(&policy->config)) |
	       weak_files(policy) | weak_namespaces(policy) | weak_limits(policy) | weak_syscalls(policy);
}
