#include "base/document.h"
#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "command/command.h"
#include "linux/cgroup/resource_changes.h"
#include "linux/rdt/rdt.h"
#include "policy/profile/profile.h"
#include "policy/profile/quantity.h"
#include "runtime/state/state.h"

static const struct option options[] = {
	{ "resources", 'r', "FILE", "read the limits as JSON from FILE, or - for stdin" },
	{ "blkio-weight", 0, "N", "the share of block I/O, from 10 to 1000" },
	{ "cpu-period", 0, "USEC", "the period that the CPU quota is counted in" },
	{ "cpu-quota", 0, "USEC", "CPU time in each period, or -1 for no limit" },
	{ "cpu-burst", 0, "USEC", "unused CPU time that may be saved up" },
	{ "cpu-share", 0, "N", "the share of CPU time; the default is 1024" },
	{ "cpu-idle", 0, "0|1", "run only when nothing else wants the CPU" },
	{ "cpu-rt-period", 0, "USEC", "the period for real-time scheduling" },
	{ "cpu-rt-runtime", 0, "USEC", "real-time CPU time in each period" },
	{ "cpuset-cpus", 0, "LIST", "the CPUs to use, such as 0-3,8" },
	{ "cpuset-mems", 0, "LIST", "the memory nodes to use" },
	{ "memory", 0, "SIZE", "the memory limit, such as 512m, or -1 for none" },
	{ "memory-reservation", 0, "SIZE", "memory that is reclaimed last" },
	{ "memory-swap", 0, "SIZE", "the limit on memory and swap together, or -1 for none" },
	{ "pids-limit", 0, "N", "the most processes and threads, or -1 for no limit" },
	{ "l3-cache-schema", 0, "SCHEMA", "Intel RDT's allocation of L3 cache" },
	{ "mem-bw-schema", 0, "SCHEMA", "Intel RDT's allocation of memory bandwidth" },
	{ "kernel-memory", 0, "SIZE", NULL },
	{ "kernel-memory-tcp", 0, "SIZE", NULL },
	{ 0 },
};

/* Exactly one of the three destinations is given. */
struct number_flag {
	const char *name;
	struct oci_int *size, *limit;
	struct oci_uint *count;
};

static int read_number(const struct number_flag *flag, const char *text, struct error *err)
{
	uint64_t amount;
	int64_t limit;

	if (flag->size && text_equal(text, "-1"))
		*flag->size = OCI_INT(-1);
	else if (flag->size && parse_size(text, &amount))
		*flag->size = OCI_INT((int64_t)amount);
	else if (flag->limit && parse_int(text, INT64_MIN, INT64_MAX, &limit))
		*flag->limit = OCI_INT(limit);
	else if (flag->count && parse_uint(text, UINT64_MAX, &amount))
		*flag->count = OCI_UINT(amount);
	else
		return fail(err, EINVAL, "invalid value for %s: expected %s, got \"%s\"", flag->name,
			    flag->size ? "a size such as 512m, or -1" : "a whole number", text);
	return 0;
}

static int read_flags(const struct arguments *arguments, struct oci_resources *change, struct error *err)
{
	const struct number_flag flags[] = {
		{ "blkio-weight", .count = &change->block_io.weight },
		{ "cpu-period", .count = &change->cpu.period },
		{ "cpu-quota", .limit = &change->cpu.quota },
		{ "cpu-burst", .count = &change->cpu.burst },
		{ "cpu-share", .count = &change->cpu.shares },
		{ "cpu-idle", .limit = &change->cpu.idle },
		{ "cpu-rt-period", .count = &change->cpu.realtime_period },
		{ "cpu-rt-runtime", .limit = &change->cpu.realtime_runtime },
		{ "memory", .size = &change->memory.limit },
		{ "memory-reservation", .size = &change->memory.reservation },
		{ "memory-swap", .size = &change->memory.swap },
		{ "kernel-memory", .size = &change->memory.kernel },
		{ "kernel-memory-tcp", .size = &change->memory.kernel_tcp },
		{ "pids-limit", .limit = &change->pids.limit },
	};

	FOR_EACH_IN_ARRAY (flag, flags) {
		const char *text = option_value(arguments, flag->name);

		if (!text_empty(text))
			TRY(read_number(flag, text, err));
	}
	change->cpu.cpus = option_value(arguments, "cpuset-cpus") ?: change->cpu.cpus;
	change->cpu.mems = option_value(arguments, "cpuset-mems") ?: change->cpu.mems;
	FOR_EACH (given, arguments->options) {
		change->cpu.set |= text_after(given->key, "cpu") != NULL;
		change->memory.set |= text_after(given->key, "memory") != NULL;
	}
	change->block_io.set |= change->block_io.weight.set;
	change->pids.set |= change->pids.limit.set;
	return 0;
}

static const char *device_rules_text(const struct oci_resources *resources)
{
	struct oci_resources only = { .devices = resources->devices };

	return document_print(document_encode(&oci_resources_schema, &only), 0);
}

/* Engines send the rules back with every update, so their presence cannot be an error. */
static void drop_device_rules(const struct oci_resources *saved, struct oci_resources *change)
{
	if (change->devices.count > 0 && !text_equal(device_rules_text(saved), device_rules_text(change)))
		log_warning(
			"update leaves the device rules as they are: create a new container to change them");
	change->devices = (__typeof__(change->devices)){ 0 };
}

static int update_rdt(const struct arguments *arguments, const struct profile *profile, const char *id,
		      struct oci_intel_rdt *saved, struct error *err)
{
	const char *cache = option_value(arguments, "l3-cache-schema");
	const char *bandwidth = option_value(arguments, "mem-bw-schema");

	if (text_empty(cache) && text_empty(bandwidth))
		return 0;
	if (profile->hardened)
		return fail(err, EREFUSED,
			    "profile \"%s\" refuses intelRdt schemata: they divide the host's caches",
			    profile->name);
	if (!saved->set)
		return fail(err, EINVAL,
			    "the container has no Intel RDT group: give its config linux.intelRdt");
	saved->l3_cache_schema = text_empty(cache) ? saved->l3_cache_schema : cache;
	saved->mem_bw_schema = text_empty(bandwidth) ? saved->mem_bw_schema : bandwidth;
	return rdt_apply(saved, id, err);
}

static int update_cgroup(const struct cgroup *cgroup, struct oci_resources *saved,
			 struct oci_resources *change, struct error *err)
{
	struct error ignored;

	resources_complete(saved, change);

	int result = cgroup_update(cgroup, change, err);

	if (result == 0)
		resources_merge(saved, change);
	else if (cgroup_update(cgroup, saved, &ignored) < 0)
		log_debug("cannot put the earlier limits back: %s", ignored.message);
	return result;
}

static int run(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	_cleanup_close_ int init = -1;
	const char *id = arguments->operands.items[0], *file = option_value(arguments, "resources");
	struct oci_resources change = { 0 };
	struct oci_config config = { 0 };
	struct profile profile;

	/* Before the lock, since stdin can take its time. */
	if (!text_empty(file))
		TRY(file_load(AT_FDCWD, file, &oci_resources_schema, &change, err));
	TRY(read_flags(arguments, &change, err));

	TRY(container_open(globals->state_root, id, CONTAINER_LOCK, &container, err));
	TRY(container_open_init(&container.state, &init, err));
	TRY(container_load_config(&container, &config, err));
	TRY(profile_from_json(container.state.profile, &profile, err));
	drop_device_rules(&config.linux_.resources, &change);
	TRY(profile_apply_to_update(&profile, &config, &change, err));
	TRY(update_rdt(arguments, &profile, id, &config.linux_.intel_rdt, err));
	TRY(update_cgroup(&container.state.cgroup, &config.linux_.resources, &change, err));
	config.linux_.set = true;
	return container_save_config(&container, &config, err);
}

const struct command command_update = {
	.name = "update",
	.operands = "ID",
	.summary = "Change a container's resource limits",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
