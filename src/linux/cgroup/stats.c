#include "linux/cgroup/stats.h"

#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "linux/cgroup/hierarchy.h"
#include "sys/file.h"

#define NSEC_PER_USEC 1000
#define NSEC_PER_TICK 10000000

/* One number of the statistics: its dotted path in the JSON, and the cgroup file and key that hold it. */
struct statistic {
	const char *place, *file, *key;
	uint64_t scale;
};

static const struct statistic v2_figures[] = {
	{ "cpu.usage.total", "cpu.stat", "usage_usec", NSEC_PER_USEC },
	{ "cpu.usage.kernel", "cpu.stat", "system_usec", NSEC_PER_USEC },
	{ "cpu.usage.user", "cpu.stat", "user_usec", NSEC_PER_USEC },
	{ "cpu.throttling.periods", "cpu.stat", "nr_periods" },
	{ "cpu.throttling.throttledPeriods", "cpu.stat", "nr_throttled" },
	{ "cpu.throttling.throttledTime", "cpu.stat", "throttled_usec", NSEC_PER_USEC },
	{ "memory.cache", "memory.stat", "file" },
	{ "memory.usage.limit", "memory.max" },
	{ "memory.usage.usage", "memory.current" },
	{ "memory.usage.max", "memory.peak" },
	{ "memory.usage.failcnt", "memory.events", "max" },
	{ "memory.swap.failcnt", "memory.swap.events", "max" },
};

static const struct statistic v1_figures[] = {
	{ "cpu.usage.total", "cpuacct.usage" },
	{ "cpu.usage.kernel", "cpuacct.stat", "system", NSEC_PER_TICK },
	{ "cpu.usage.user", "cpuacct.stat", "user", NSEC_PER_TICK },
	{ "cpu.throttling.periods", "cpu.stat", "nr_periods" },
	{ "cpu.throttling.throttledPeriods", "cpu.stat", "nr_throttled" },
	{ "cpu.throttling.throttledTime", "cpu.stat", "throttled_time" },
	{ "cpuset.cpu_exclusive", "cpuset.cpu_exclusive" },
	{ "cpuset.mem_hardwall", "cpuset.mem_hardwall" },
	{ "cpuset.mem_exclusive", "cpuset.mem_exclusive" },
	{ "cpuset.memory_migrate", "cpuset.memory_migrate" },
	{ "cpuset.memory_spread_page", "cpuset.memory_spread_page" },
	{ "cpuset.memory_spread_slab", "cpuset.memory_spread_slab" },
	{ "cpuset.memory_pressure", "cpuset.memory_pressure" },
	{ "cpuset.sched_load_balance", "cpuset.sched_load_balance" },
	{ "memory.cache", "memory.stat", "cache" },
};

/* NULL if the host lacks the file. */
static const char *read_file(const struct cgroup *cgroup, const char *file)
{
	const struct cgroup_directory *home =
		cgroup_unified_directory(cgroup)
			?: cgroup_v1_directory(cgroup, text_copy_part(file, strcspn(file, ".")));

	return home ? control_read(home->path, file) : NULL;
}

static struct oci_uint read_number(const struct cgroup *cgroup, const char *file, const char *key)
{
	const char *text = read_file(cgroup, file);

	return text_equal(text, "max") ? OCI_UINT(UINT64_MAX) : control_number(text, key);
}

/* Makes the objects on the way to a place such as "cpu.usage.total". */
static struct json *put(struct json *object, const char *place, struct json *value)
{
	const char *dot = strchr(place, '.');

	if (!dot)
		return json_append(object, place, value);

	const char *key = text_copy_part(place, (size_t)(dot - place));

	return put(json_member(object, key) ?: json_append(object, key, json_new(JSON_OBJECT)), dot + 1,
		   value);
}

static void put_figure(const struct cgroup *cgroup, struct json *stats, struct statistic figure)
{
	struct oci_uint number = read_number(cgroup, figure.file, figure.key);

	if (number.set)
		put(stats, figure.place, json_uint(number.value * (figure.scale ?: 1)));
}

static struct json *number_or_zero(const char *text)
{
	return json_uint(control_number(text, NULL).value);
}

/* From "1 2 3" or "0-3,8". */
static void put_list(const struct cgroup *cgroup, struct json *stats, const char *place, const char *file)
{
	oci_strings ranges = strings_split(read_file(cgroup, file) ?: "", ", ");
	struct json *list = ranges.count > 0 ? put(stats, place, json_new(JSON_ARRAY)) : NULL;

	FOR_EACH (range, ranges) {
		char *end = text_copy(*range);
		uint64_t first = control_number(strsep(&end, "-"), NULL).value;

		for (uint64_t number = first; number <= (end ? control_number(end, NULL).value : first);
		     number++)
			json_append(list, NULL, json_uint(number));
	}
}

static void put_raw_memory(const struct cgroup *cgroup, struct json *stats)
{
	oci_strings words = strings_split(read_file(cgroup, "memory.stat") ?: "", " \n");
	struct json *raw = words.count > 0 ? put(stats, "memory.raw", json_new(JSON_OBJECT)) : NULL;

	for (size_t i = 0; i + 1 < words.count; i += 2)
		json_append(raw, words.items[i], number_or_zero(words.items[i + 1]));
}

/* From lines of "some avg10=0.00 avg60=0.00 avg300=0.00 total=0". */
static void put_pressure(const struct cgroup *cgroup, struct json *stats, const char *section,
			 const char *file)
{
	oci_strings words = strings_split(read_file(cgroup, file) ?: "", " \n");
	const char *kind = "";

	FOR_EACH (word, words) {
		char *value = text_copy(*word);
		const char *key = strsep(&value, "=");
		struct json *number = json_new(JSON_NUMBER);

		if (!value) {
			kind = key;
			continue;
		}
		number->text = value;
		number->length = strlen(value);
		put(stats, text_format("%s.psi.%s.%s", section, kind, key), number);
	}
}

static void put_io_entry(struct json *stats, const char *name, const char *device, const char *operation,
			 const char *value)
{
	struct json *blkio = json_member(stats, "blkio");
	struct json *list = json_member(blkio, name) ?: json_append(blkio, name, json_new(JSON_ARRAY));
	struct json *entry = json_append(list, NULL, json_new(JSON_OBJECT));
	char *minor = text_copy(device);

	json_append(entry, "major", number_or_zero(strsep(&minor, ":")));
	json_append(entry, "minor", number_or_zero(minor));
	json_append(entry, "op", json_string(operation));
	json_append(entry, "value", number_or_zero(value));
}

static void put_io_v2(const struct cgroup *cgroup, struct json *stats)
{
	static const struct {
		const char *prefix, *list, *operation;
	} counters[] = {
		{ "rbytes=", "ioServiceBytesRecursive", "Read" },
		{ "wbytes=", "ioServiceBytesRecursive", "Write" },
		{ "rios=", "ioServicedRecursive", "Read" },
		{ "wios=", "ioServicedRecursive", "Write" },
	};
	oci_strings words = strings_split(read_file(cgroup, "io.stat") ?: "", " \n");
	const char *device = "";

	FOR_EACH (word, words) {
		if (strchr(*word, ':'))
			device = *word;
		FOR_EACH_IN_ARRAY (counter, counters)
			if (text_after(*word, counter->prefix))
				put_io_entry(stats, counter->list, device, counter->operation,
					     text_after(*word, counter->prefix));
	}
}

static void put_io_v1(const struct cgroup *cgroup, struct json *stats, const char *list, const char *name)
{
	const char *bfq = read_file(cgroup, text_format("blkio.bfq.%s_recursive", name));
	const char *text = bfq && strchr(bfq, ':')
				   ? bfq
				   : read_file(cgroup, text_format("blkio.throttle.%s_recursive", name));
	oci_strings lines = strings_split(text ?: "", "\n");

	FOR_EACH (line, lines) {
		oci_strings words = strings_split(*line, " ");

		if (words.count == 3)
			put_io_entry(stats, list, words.items[0], words.items[1], words.items[2]);
	}
}

/* v1 has the same files for each kind of memory and each size of huge page. */
static void put_counter_v1(const struct cgroup *cgroup, struct json *stats, const char *place,
			   const char *prefix)
{
	static const struct oci_pair files[] = {
		{ "limit", "limit_in_bytes" },
		{ "usage", "usage_in_bytes" },
		{ "max", "max_usage_in_bytes" },
		{ "failcnt", "failcnt" },
	};

	FOR_EACH_IN_ARRAY (file, files)
		put_figure(cgroup, stats,
			   (struct statistic){ .place = text_format("%s.%s", place, file->key),
					       .file = text_format("%s.%s", prefix, file->value) });
}

static void put_huge_pages(const struct cgroup *cgroup, struct json *stats)
{
	const struct cgroup_directory *unified = cgroup_unified_directory(cgroup);
	const struct cgroup_directory *home = unified ?: cgroup_v1_directory(cgroup, "hugetlb");
	oci_strings files;

	if (!home || directory_list(AT_FDCWD, home->path, &files) < 0)
		return;
	FOR_EACH (file, files) {
		oci_strings parts = strings_split(*file, ".");

		if (parts.count != 3 || !text_equal(parts.items[0], "hugetlb") ||
		    !text_equal(parts.items[2], unified ? "current" : "failcnt"))
			continue;

		const char *size = text_format("hugetlb.%s", parts.items[1]);
		/*
		 * Prefer the rsvd files where the kernel has them: they count reserved pages and those in
		 * use.
		 */
		bool reserved = strings_contain(files, text_format("%s.rsvd.%s", size, parts.items[2]));
		const char *prefix = reserved ? text_format("%s.rsvd", size) : size;

		if (!unified) {
			put_counter_v1(cgroup, stats, size, prefix);
			continue;
		}
		put_figure(cgroup, stats,
			   (struct statistic){ .place = text_format("%s.usage", size),
					       .file = text_format("%s.current", prefix) });
		put_figure(cgroup, stats,
			   (struct statistic){ .place = text_format("%s.failcnt", size),
					       .file = text_format("%s.events", size),
					       .key = "max" });
	}
}

/* "swap" is memory and swap together, as on v1. */
static void put_swap_v2(const struct cgroup *cgroup, struct json *stats, const char *place, const char *name)
{
	struct oci_uint memory = read_number(cgroup, text_format("memory.%s", name), NULL);
	uint64_t swap = read_number(cgroup, text_format("memory.swap.%s", name), NULL).value, sum;

	if (memory.set)
		put(stats, place,
		    json_uint(__builtin_add_overflow(memory.value, swap, &sum) ? UINT64_MAX : sum));
}

static void put_v2(const struct cgroup *cgroup, struct json *stats)
{
	FOR_EACH_IN_ARRAY (figure, v2_figures)
		put_figure(cgroup, stats, *figure);
	put_swap_v2(cgroup, stats, "memory.swap.limit", "max");
	put_swap_v2(cgroup, stats, "memory.swap.usage", "current");
	put_io_v2(cgroup, stats);
	put_pressure(cgroup, stats, "cpu", "cpu.pressure");
	put_pressure(cgroup, stats, "memory", "memory.pressure");
	put_pressure(cgroup, stats, "blkio", "io.pressure");
}

static void put_v1(const struct cgroup *cgroup, struct json *stats)
{
	FOR_EACH_IN_ARRAY (figure, v1_figures)
		put_figure(cgroup, stats, *figure);
	put_list(cgroup, stats, "cpu.usage.percpu", "cpuacct.usage_percpu");
	put_list(cgroup, stats, "cpu.usage.percpu_kernel", "cpuacct.usage_percpu_sys");
	put_list(cgroup, stats, "cpu.usage.percpu_user", "cpuacct.usage_percpu_user");
	put_counter_v1(cgroup, stats, "memory.usage", "memory");
	put_counter_v1(cgroup, stats, "memory.swap", "memory.memsw");
	put_counter_v1(cgroup, stats, "memory.kernel", "memory.kmem");
	put_counter_v1(cgroup, stats, "memory.kernelTCP", "memory.kmem.tcp");
	put_io_v1(cgroup, stats, "ioServiceBytesRecursive", "io_service_bytes");
	put_io_v1(cgroup, stats, "ioServicedRecursive", "io_serviced");
}

struct json *cgroup_stats(const struct cgroup *cgroup)
{
	static const char *const sections[] = { "cpu",   "cpuset",  "memory",   "pids",
						"blkio", "hugetlb", "intel_rdt" };
	struct json *stats = json_new(JSON_OBJECT);

	FOR_EACH_IN_ARRAY (section, sections)
		json_append(stats, *section, json_new(JSON_OBJECT));
	json_append(stats, "network_interfaces", json_new(JSON_NULL));
	if (cgroup_unified_directory(cgroup))
		put_v2(cgroup, stats);
	else
		put_v1(cgroup, stats);
	put_figure(cgroup, stats, (struct statistic){ .place = "pids.current", .file = "pids.current" });
	if (!text_equal(read_file(cgroup, "pids.max"), "max"))
		put_figure(cgroup, stats, (struct statistic){ .place = "pids.limit", .file = "pids.max" });
	put_list(cgroup, stats, "cpuset.cpus", "cpuset.cpus");
	put_list(cgroup, stats, "cpuset.mems", "cpuset.mems");
	put_raw_memory(cgroup, stats);
	put_huge_pages(cgroup, stats);
	return stats;
}
