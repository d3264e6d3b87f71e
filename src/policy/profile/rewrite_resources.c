/*
 * Checks the resources that could bypass the profile's limits: raw cgroup files in `unified`, real-time CPU,
 * and disableOOMKiller.
 */
#include <fnmatch.h>

#include "policy/profile/quantity.h"
#include "policy/profile/rewrite.h"

#define UNLIMITED (-1)

/* These only divide or restrict what the container has. Other files, like cgroup.procs, act on the host. */
static const char *const harmless_files[] = {
	"cgroup.max.depth",
	"cgroup.max.descendants",
	"cpu.idle",
	"cpu.max.burst",
	"cpu.uclamp.max",
	"cpu.weight",
	"cpu.weight.nice",
	"cpuset.cpus",
	"cpuset.mems",
	"hugetlb.*.max",
	"io.bfq.weight",
	"io.latency",
	"io.max",
	"io.weight",
	"memory.high",
	"memory.low",
	"memory.min",
	"memory.oom.group",
	"memory.swap.high",
	"memory.zswap.max",
	"memory.zswap.writeback",
	"misc.max",
	"rdma.max",
};

/*
 * Parses a raw limit into its field in the config. The text itself is never written to the cgroup, because
 * the kernel could read another number from it: a leading zero means octal.
 */
static bool read_limit(const char *text, struct oci_int *limit)
{
	uint64_t number;

	if (text_equal(text, "max"))
		*limit = OCI_INT(UNLIMITED);
	else if (parse_size(text, &number))
		*limit = OCI_INT((int64_t)number);
	else
		return false;
	return true;
}

static bool read_cpu_limit(const char *text, struct oci_cpu *cpu)
{
	oci_strings words = strings_split(text, " ");

	if (words.count < 1 || words.count > 2 || !read_limit(words.items[0], &cpu->quota))
		return false;
	cpu->period.set |= words.count == 2;
	return words.count == 1 || parse_uint(words.items[1], UINT32_MAX, &cpu->period.value);
}

/* The config's `swap` is memory plus swap, while memory.swap.max is swap alone. */
static bool read_swap_limit(const char *text, struct oci_memory *memory)
{
	struct oci_int on_top;

	if (!read_limit(text, &on_top))
		return false;
	memory->swap = OCI_INT(UNLIMITED);
	if (on_top.value >= 0 && memory->limit.value > 0 && on_top.value <= INT64_MAX - memory->limit.value)
		memory->swap.value = memory->limit.value + on_top.value;
	return true;
}

static bool is_harmless(const struct oci_pair *file)
{
	FOR_EACH_IN_ARRAY (pattern, harmless_files)
		if (fnmatch(*pattern, file->key, FNM_PATHNAME) == 0)
			return true;
	return text_equal(file->key, "memory.swap.max") && text_equal(file->value, "0");
}

static void fold_file(struct rewrite *rewrite, const struct oci_pair *file)
{
	struct oci_resources *resources = &rewrite->config.linux_.resources;
	const char *value = text_trim(file->value), *setting;
	bool readable;

	if (text_equal(file->key, "pids.max")) {
		setting = "pids";
		readable = resources->pids.set = read_limit(value, &resources->pids.limit);
	} else if (text_equal(file->key, "memory.max")) {
		setting = "memory";
		readable = resources->memory.set = read_limit(value, &resources->memory.limit);
	} else if (text_equal(file->key, "memory.swap.max")) {
		setting = "memory";
		readable = resources->memory.set = read_swap_limit(value, &resources->memory);
	} else if (text_equal(file->key, "cpu.max")) {
		setting = "cpus";
		readable = resources->cpu.set = read_cpu_limit(value, &resources->cpu);
	} else {
		refuse(rewrite, NULL,
		       "the cgroup file \"%.100s\" in unified: it can reach beyond the "
		       "container; " ONLY_UNHARDENED,
		       file->key);
		return;
	}
	if (readable)
		changed(rewrite, setting, "moved %s out of unified, to hold it to the profile", file->key);
	else
		refuse(rewrite, setting,
		       "the value \"%.64s\" for %s in unified; give a decimal number or max", value,
		       file->key);
}

static void fold_unified(struct rewrite *rewrite)
{
	oci_pairs *unified = &rewrite->config.linux_.resources.unified, kept = { 0 };
	const struct oci_pair *swap = NULL;

	FOR_EACH (file, *unified) {
		if (is_harmless(file))
			LIST_APPEND(kept, *file);
		else if (text_equal(file->key, "memory.swap.max"))
			swap = file; /* it needs the final memory limit */
		else
			fold_file(rewrite, file);
	}
	if (swap)
		fold_file(rewrite, swap);
	if (kept.count != unified->count)
		*unified = kept;
}

void rewrite_raw_resources(struct rewrite *rewrite)
{
	const struct oci_resources *resources = &rewrite->config.linux_.resources;

	fold_unified(rewrite);
	if (resources->cpu.realtime_runtime.value != 0)
		refuse(rewrite, NULL,
		       "real-time CPU (--cpu-rt-runtime): it puts the workload ahead of the host's "
		       "processes; " ONLY_UNHARDENED);
	if (resources->memory.disable_oom_killer.value && rewrite->settings->memory != NO_LIMIT)
		refuse(rewrite, "memory",
		       "disableOOMKiller (--oom-kill-disable): the workload would hang at its limit; drop "
		       "it, or set \"memory\" to \"none\"");
}
