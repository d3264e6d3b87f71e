/*
 * Applies the profile's limits on pids, memory and CPU time, at `create` and at `update`. In a config, a
 * limit that is absent, 0 or negative means no limit.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "policy/profile/quantity.h"
#include "policy/profile/rewrite.h"

#define CPU_PERIOD 100000 /* the kernel's default, in microseconds */

static bool is_finite(struct oci_int limit)
{
	return limit.value > 0;
}

static bool is_ceiling(const struct rewrite *rewrite, const char *key)
{
	return rewrite->settings->limits == LIMITS_CEILING ||
	       strings_contain(rewrite->profile->annotated, key);
}

/* Whether the profile's limit takes the place of the config's. */
static bool replaces(const struct rewrite *rewrite, const char *key, uint64_t ours, struct oci_int theirs)
{
	return !is_finite(theirs) || (is_ceiling(rewrite, key) && (uint64_t)theirs.value > ours);
}

void refuse_unenforced(struct rewrite *rewrite, const char *key, const char *lacking)
{
	refuse(rewrite, key,
	       "to run without its \"%s\" limit: %s; see `agentbox doctor`, or set \"%s\" to \"none\"", key,
	       lacking, key);
}

static bool runs_as_host_root(const struct rewrite *rewrite)
{
	const struct oci_config *config = &rewrite->config;
	const struct oci_namespace *user = config_namespace(config, NAMESPACE_USER);
	bool mapping_unknown = user && config->linux_.uid_mappings.count == 0;
	uint32_t uid = 0;

	return rewrite->facts->root_is_host_root &&
	       (mapping_unknown ||
		(id_outside(config->linux_.uid_mappings, config->process.user.uid, &uid) && uid == 0));
}

bool lower_nproc(struct oci_process *process, uint64_t limit)
{
	LIST_UNSHARE(process->rlimits);
	FOR_EACH (rlimit, process->rlimits) {
		if (!text_equal(rlimit->type, "RLIMIT_NPROC"))
			continue;
		if (rlimit->hard <= limit)
			return false;
		rlimit->soft = MIN(rlimit->soft, limit);
		rlimit->hard = limit;
		return true;
	}
	LIST_APPEND(process->rlimits,
		    (struct oci_rlimit){ .type = "RLIMIT_NPROC", .soft = limit, .hard = limit });
	return true;
}

void limit_pids_by_rlimit(struct rewrite *rewrite, uint64_t limit)
{
	struct oci_process *process = &rewrite->config.process;
	oci_strings kept = process->capabilities.permitted;

	if (runs_as_host_root(rewrite) || strings_contain(kept, "CAP_SYS_RESOURCE") ||
	    strings_contain(kept, "CAP_SYS_ADMIN")) {
		refuse_unenforced(rewrite, "pids",
				  "there is no pids cgroup, and RLIMIT_NPROC does not bind the host's root");
		return;
	}
	if (strings_contain(kept, "CAP_SETUID"))
		note(rewrite, "pids",
		     "without a cgroup the limit counts each user apart, and CAP_SETUID reaches every mapped "
		     "one");
	if (rewrite->facts->most_tasks.set)
		limit = MIN(limit, rewrite->facts->most_tasks.value);
	if (lower_nproc(process, limit))
		changed(rewrite, "pids", "set RLIMIT_NPROC to %" PRIu64 ", as there is no pids cgroup",
			limit);
}

static void set_pids(struct rewrite *rewrite)
{
	struct oci_resources *resources = &rewrite->config.linux_.resources;
	uint64_t limit = rewrite->settings->pids;

	if (!replaces(rewrite, "pids", limit, resources->pids.limit))
		return;
	resources->set = true;
	resources->pids = (struct oci_pids){ .set = true, .limit = OCI_INT((int64_t)limit) };
	changed(rewrite, "pids", "limited processes and threads to %" PRIu64, limit);
}

static void rewrite_pids(struct rewrite *rewrite)
{
	struct oci_pids *pids = &rewrite->config.linux_.resources.pids;
	uint64_t limit = rewrite->settings->pids;

	if (rewrite->facts->limits_pids) {
		set_pids(rewrite);
		return;
	}
	if (is_finite(pids->limit))
		limit = MIN(limit, (uint64_t)pids->limit.value);
	if (pids->limit.set)
		changed(rewrite, "pids", "dropped the config's pids limit, as there is no pids cgroup");
	*pids = (struct oci_pids){ 0 };
	limit_pids_by_rlimit(rewrite, limit);
}

/* Returns whether the profile also decides the swap limit, in place of any that the config has. */
static bool set_memory(struct rewrite *rewrite)
{
	struct oci_resources *resources = &rewrite->config.linux_.resources;
	uint64_t limit = rewrite->settings->memory;

	if (!replaces(rewrite, "memory", limit, resources->memory.limit))
		return is_ceiling(rewrite, "memory") || !is_finite(resources->memory.swap);
	resources->set = resources->memory.set = true;
	resources->memory.limit = OCI_INT((int64_t)limit);
	changed(rewrite, "memory", "limited memory to %s", size_text(limit));
	return true;
}

static void remove_swap(struct rewrite *rewrite)
{
	struct oci_memory *memory = &rewrite->config.linux_.resources.memory;

	if (memory->swap.value != memory->limit.value)
		changed(rewrite, "memory", "allowed no swap");
	memory->swap = memory->limit;
}

/* Cgroup v1 counts TCP's buffers only if they have a limit, and then apart from the rest. */
static void limit_sockets(struct rewrite *rewrite)
{
	struct oci_memory *memory = &rewrite->config.linux_.resources.memory;

	if (is_finite(memory->kernel_tcp) && memory->kernel_tcp.value <= memory->limit.value)
		return;
	memory->kernel_tcp = memory->limit;
	changed(rewrite, "memory", "limited TCP's buffers to as much again, as cgroup v1 counts them apart");
}

static void lack_memory_limit(struct rewrite *rewrite, const char *what, const char *lacking)
{
	if (is_ceiling(rewrite, "memory"))
		refuse_unenforced(rewrite, "memory", lacking);
	else
		note(rewrite, "memory", "%s is not limited: %s", what, lacking);
}

static void rewrite_memory(struct rewrite *rewrite)
{
	const struct facts *facts = rewrite->facts;
	struct oci_memory *memory = &rewrite->config.linux_.resources.memory;

	if (!facts->limits_memory) {
		lack_memory_limit(rewrite, "memory", "there is no memory cgroup");
		return;
	}

	bool decides_swap = set_memory(rewrite);

	if (facts->counts_sockets_apart)
		limit_sockets(rewrite);
	if (!decides_swap)
		return;
	if (facts->limits_swap) {
		remove_swap(rewrite);
		return;
	}
	if (memory->swap.set)
		changed(rewrite, "memory",
			"dropped the config's swap limit, as the cgroup does not count swap");
	memory->swap = (struct oci_int){ 0 };
	if (facts->host_has_swap)
		lack_memory_limit(rewrite, "swap", "the cgroup does not count swap");
}

static void set_cpus(struct rewrite *rewrite)
{
	struct oci_resources *resources = &rewrite->config.linux_.resources;
	struct oci_cpu *cpu = &resources->cpu;
	uint64_t limit = rewrite->settings->cpus, period = MIN(cpu->period.value ?: CPU_PERIOD, UINT32_MAX);

	if (!replaces(rewrite, "cpus", limit * period / 1000, cpu->quota))
		return;
	resources->set = cpu->set = true;
	cpu->period = OCI_UINT(CPU_PERIOD);
	cpu->quota = OCI_INT((int64_t)(limit * CPU_PERIOD / 1000));
	/* The kernel refuses a burst above the quota. */
	cpu->burst.value = MIN(cpu->burst.value, (uint64_t)cpu->quota.value);
	changed(rewrite, "cpus", "limited CPUs to %s", fraction_text(limit));
}

void rewrite_limits(struct rewrite *rewrite)
{
	const struct settings *settings = rewrite->settings;

	if (settings->pids != NO_LIMIT)
		rewrite_pids(rewrite);
	if (settings->memory != NO_LIMIT)
		rewrite_memory(rewrite);
	if (settings->cpus != NO_LIMIT && rewrite->facts->limits_cpu)
		set_cpus(rewrite);
	else if (settings->cpus != NO_LIMIT)
		refuse_unenforced(rewrite, "cpus", "there is no cpu cgroup");
}

/*
 * Whether an update changes this limit; if not, the field is cleared. Docker sends 0 for a limit that it does
 * not mean to change, and a negative value changes nothing if there was no limit before.
 */
static bool is_updated(struct oci_int *limit, struct oci_int saved)
{
	if (limit->value == 0 || (limit->value < 0 && !is_finite(saved)))
		*limit = (struct oci_int){ 0 };
	return limit->set;
}

/* The limit on TCP's buffers follows the memory limit, unless the config chose a lower one. */
static void rewrite_updated_sockets(struct rewrite *rewrite, const struct oci_memory *saved)
{
	struct oci_memory *memory = &rewrite->config.linux_.resources.memory;
	struct oci_int limit = memory->limit.set ? memory->limit : saved->limit;
	bool follows = is_updated(&memory->kernel_tcp, saved->kernel_tcp)
			       ? memory->kernel_tcp.value < 0 || memory->kernel_tcp.value > limit.value
			       : memory->limit.set && is_finite(saved->kernel_tcp) &&
					 saved->kernel_tcp.value >= MIN(saved->limit.value, limit.value);

	if (follows)
		memory->kernel_tcp = limit;
}

static void rewrite_updated_memory(struct rewrite *rewrite, const struct oci_memory *saved)
{
	struct oci_memory *memory = &rewrite->config.linux_.resources.memory;

	if (!is_updated(&memory->limit, saved->limit)) {
		if (is_ceiling(rewrite, "memory") || !is_finite(memory->swap))
			memory->swap = (struct oci_int){ 0 };
	} else if (set_memory(rewrite)) {
		if (saved->swap.set)
			remove_swap(rewrite);
		else
			memory->swap = (struct oci_int){ 0 };
	}
	rewrite_updated_sockets(rewrite, saved);
}

/*
 * An update of the quota or the period writes both. Otherwise two updates could each stay within the limit
 * and together exceed it.
 */
static void rewrite_updated_cpus(struct rewrite *rewrite, const struct oci_cpu *saved)
{
	struct oci_cpu *cpu = &rewrite->config.linux_.resources.cpu;

	if (!is_updated(&cpu->quota, saved->quota) && cpu->period.value == 0)
		return;
	if (!cpu->quota.set)
		cpu->quota = saved->quota;
	if (cpu->period.value == 0)
		cpu->period = OCI_UINT(saved->period.value ?: CPU_PERIOD);
	set_cpus(rewrite);
}

void rewrite_updated_limits(struct rewrite *rewrite, const struct oci_resources *saved)
{
	const struct settings *settings = rewrite->settings;

	if (settings->pids != NO_LIMIT &&
	    is_updated(&rewrite->config.linux_.resources.pids.limit, saved->pids.limit))
		set_pids(rewrite);
	if (settings->memory != NO_LIMIT)
		rewrite_updated_memory(rewrite, &saved->memory);
	if (settings->cpus != NO_LIMIT)
		rewrite_updated_cpus(rewrite, &saved->cpu);
}
