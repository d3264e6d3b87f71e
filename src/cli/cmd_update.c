#include "base/list.h"
#include "base/text.h"
#include "command/command.h"
#include "policy/profile/quantity.h"
#include "runtime/runtime.h"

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

static int run(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	const char *file = option_value(arguments, "resources");
	struct update update = {
		.l3_cache_schema = option_value(arguments, "l3-cache-schema"),
		.mem_bw_schema = option_value(arguments, "mem-bw-schema"),
	};

	/* Before the lock, since stdin can take its time. */
	if (!text_empty(file))
		TRY(file_load(AT_FDCWD, file, &oci_resources_schema, &update.resources, err));
	TRY(read_flags(arguments, &update.resources, err));
	TRY(container_open(globals->state_root, arguments->operands.items[0], CONTAINER_LOCK, &container,
			   err));
	return container_update(&container, &update, err);
}

const struct command command_update = {
	.name = "update",
	.operands = "ID",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
