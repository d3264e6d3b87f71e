#include "linux/cgroup/unit.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define NAME_CHARACTERS LETTERS "0123456789_.-"
#define UNIT_NAME_MAX 255
#define USEC_PER_SEC 1000000
#define ONE_PERCENT (USEC_PER_SEC / 100)
#define CPUS_MAX 8192

static bool is_slice_name(const char *name)
{
	if (text_equal(name, "-.slice"))
		return true;
	return text_ends_with(name, ".slice") && !name[strspn(name, NAME_CHARACTERS "\\")] && *name != '-' &&
	       *name != '.' && !strstr(name, "--") && !text_ends_with(name, "-.slice") &&
	       strlen(name) <= UNIT_NAME_MAX;
}

int unit_parse_path(const char *cgroups_path, const char **slice, const char **unit, struct error *err)
{
	char *name = text_copy(cgroups_path);
	const char *parent = strsep(&name, ":"), *prefix = strsep(&name, ":");
	struct builder escaped = { 0 };

	if (text_empty(name) || strchr(name, ':'))
		return fail(err, EINVAL,
			    "expected cgroupsPath to be of format \"slice:prefix:name\" for systemd cgroups, "
			    "got \"%s\"",
			    cgroups_path);
	if (*parent && !is_slice_name(parent))
		return fail(err, EINVAL,
			    "invalid slice name \"%s\" in cgroupsPath: write it like system.slice", parent);
	for (const char *c = *prefix ? text_format("%s-%s", prefix, name) : name; *c; c++)
		builder_format(&escaped, strchr(NAME_CHARACTERS, *c) ? "%c" : "\\x%02x", (unsigned char)*c);
	builder_format(&escaped, ".scope");
	if (escaped.length > UNIT_NAME_MAX)
		return fail(err, EINVAL,
			    "cgroupsPath makes a unit name longer than %d characters: shorten it",
			    UNIT_NAME_MAX);
	*slice = *parent ? parent : NULL;
	*unit = builder_text(&escaped);
	return 0;
}

const char *slice_path(const char *slice)
{
	struct builder path = { 0 };

	if (text_equal(slice, "-.slice"))
		return "";
	for (const char *dash = slice; (dash = strchr(dash, '-')); dash++)
		builder_format(&path, "/%.*s.slice", (int)(dash - slice), slice);
	builder_format(&path, "/%s", slice);
	return builder_text(&path);
}

void unit_add(unit_properties *properties, const char *name, struct variant value)
{
	LIST_APPEND(*properties, (struct unit_property){ .name = name, .value = value });
}

static void add_since(unit_properties *properties, unsigned version, const char *name, struct variant value)
{
	LIST_APPEND(*properties, (struct unit_property){ .name = name, .value = value, .since = version });
}

/* Parses an amount as the kernel does: "max", or a number with an optional binary unit. */
static bool read_amount(const char *text, uint64_t *amount)
{
	static const char units[] = "KMGTPE";
	size_t digits = strspn(text, "0123456789");
	const char *unit = text[digits] ? strchr(units, toupper((unsigned char)text[digits])) : NULL;
	int shift = unit ? 10 * (int)(unit - units + 1) : 0;

	*amount = UINT64_MAX;
	if (text_equal(text, "max"))
		return true;
	/* The kernel would read a leading zero as octal. */
	if ((digits > 1 && *text == '0') || text[digits + !!unit] ||
	    !parse_uint(text_copy_part(text, digits), UINT64_MAX >> shift, amount))
		return false;
	*amount <<= shift;
	return true;
}

/* Each converter returns false for a value that it cannot read. */
static bool convert_amount(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	uint64_t amount;

	if (!read_amount(setting->value, &amount))
		return false;
	unit_add(properties, name, variant_number("t", amount ?: text_equal(name, "TasksMax")));
	return true;
}

static bool convert_idle(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	bool idle = text_equal(setting->value, "1");

	/* A weight of 0 is how systemd spells idle, and "unset" undoes it. */
	add_since(properties, 252, name, variant_number("t", idle ? 0 : UINT64_MAX));
	return idle || text_equal(setting->value, "0");
}

static bool convert_quota(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	oci_strings words = strings_split(setting->value, " ");
	uint64_t quota, period = 100000, per_second = UINT64_MAX;

	if (words.count < 1 || words.count > 2 || !read_amount(words.items[0], &quota) ||
	    (words.count == 2 && (!parse_uint(words.items[1], USEC_PER_SEC, &period) || period == 0)))
		return false;
	if (quota != UINT64_MAX) {
		if (quota > UINT64_MAX / USEC_PER_SEC / 2)
			return false;
		per_second = (quota * USEC_PER_SEC / period + ONE_PERCENT - 1) / ONE_PERCENT * ONE_PERCENT;
		setting->value =
			text_format("%" PRIu64 " %" PRIu64, per_second * period / USEC_PER_SEC, period);
	}
	unit_add(properties, "CPUQuotaPeriodUSec", variant_number("t", period));
	unit_add(properties, name, variant_number("t", per_second));
	return true;
}

static bool convert_cpu_list(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	oci_strings ranges = strings_split(setting->value, ", \n");
	struct variant mask = { .type = "ay" };

	FOR_EACH (range, ranges) {
		char *end = text_copy(*range);
		const char *start = strsep(&end, "-");
		uint64_t first, last;

		if (!parse_uint(start, CPUS_MAX - 1, &first) ||
		    !parse_uint(end ?: start, CPUS_MAX - 1, &last) || first > last || ranges.count > CPUS_MAX)
			return false;
		while (mask.children.count <= last / 8)
			LIST_APPEND(mask.children, variant_number("y", 0));
		for (uint64_t bit = first; bit <= last; bit++)
			mask.children.items[bit / 8].number |= 1U << bit % 8;
	}
	unit_add(properties, name, mask);
	return true;
}

static void add_for_device(unit_properties *properties, const char *name, const char *device, uint64_t number)
{
	struct variant list = { .type = "a(st)" }, path = variant_text(text_format("/dev/block/%s", device));

	LIST_APPEND(list.children, variant_pair(path, variant_number("t", number)));
	unit_add(properties, name, list);
}

static bool convert_io_weight(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	oci_strings words = strings_split(setting->value, " ");
	uint64_t weight;

	if (words.count < 1 || words.count > 2)
		return false;
	if (words.count == 2 && text_equal(words.items[1], "default"))
		return true;
	if (!parse_uint(words.items[words.count - 1], 10000, &weight))
		return false;
	/* systemd derives BFQ's weight from its own, squeezing 100..10000 into 100..1000. */
	if (text_equal(setting->file, "io.bfq.weight") && weight > 100)
		weight = 100 + (weight - 100) * 11;
	if (words.count == 1 || text_equal(words.items[0], "default"))
		unit_add(properties, name, variant_number("t", weight));
	else
		add_for_device(properties, "IODeviceWeight", words.items[0], weight);
	return true;
}

static bool convert_io_max(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	struct oci_pair names[] = {
		{ "rbps", "IOReadBandwidthMax" },
		{ "wbps", "IOWriteBandwidthMax" },
		{ "riops", "IOReadIOPSMax" },
		{ "wiops", "IOWriteIOPSMax" },
	};
	oci_strings words = strings_split(setting->value, " ");

	for (size_t i = 1; i < words.count; i++) {
		char *amount = text_copy(words.items[i]);
		uint64_t rate;

		name = pairs_get((oci_pairs){ .items = names, .count = ARRAY_SIZE(names) },
				 strsep(&amount, "="));
		if (!name || !amount || !read_amount(amount, &rate))
			return false;
		add_for_device(properties, name, words.items[0], rate);
	}
	return true;
}

static bool convert_oom_group(unit_properties *properties, const char *name, struct cgroup_setting *setting)
{
	add_since(properties, 253, name, variant_text(text_equal(setting->value, "1") ? "kill" : "continue"));
	return true;
}

static const struct {
	const char *file, *property;
	bool (*convert)(unit_properties *properties, const char *name, struct cgroup_setting *setting);
	bool new_unit_only;
} conversions[] = {
	{ "cpu.idle", "CPUWeight", convert_idle },
	{ "cpu.max", "CPUQuotaPerSecUSec", convert_quota },
	{ "cpu.weight", "CPUWeight", convert_amount },
	{ "cpuset.cpus", "AllowedCPUs", convert_cpu_list },
	{ "cpuset.mems", "AllowedMemoryNodes", convert_cpu_list },
	{ "io.bfq.weight", "IOWeight", convert_io_weight },
	{ "io.max", NULL, convert_io_max },
	{ "io.weight", "IOWeight", convert_io_weight },
	{ "memory.high", "MemoryHigh", convert_amount },
	{ "memory.low", "MemoryLow", convert_amount },
	{ "memory.max", "MemoryMax", convert_amount },
	{ "memory.min", "MemoryMin", convert_amount },
	{ "memory.oom.group", "OOMPolicy", convert_oom_group, .new_unit_only = true },
	{ "memory.swap.max", "MemorySwapMax", convert_amount },
	{ "pids.max", "TasksMax", convert_amount },
};

int unit_add_settings(unit_properties *properties, cgroup_settings settings, bool new_unit, struct error *err)
{
	FOR_EACH (setting, settings)
		FOR_EACH_IN_ARRAY (row, conversions)
			if (text_equal(row->file, setting->file) && (new_unit || !row->new_unit_only) &&
			    !row->convert(properties, row->property, setting))
				return fail(err, EINVAL, "invalid value \"%s\" for %s", setting->value,
					    setting->file);
	return 0;
}

void unit_add_devices(unit_properties *properties, const struct device_policy *policy)
{
	struct variant allowed = { .type = "a(ss)" };

	if (policy->allow_others)
		return;
	FOR_EACH (rule, policy->rules) {
		const char *kind = rule->type == 'b' ? "block" : "char";
		const char *devices = text_format("/dev/%s/%d:%d", kind, rule->major, rule->minor);

		if (rule->major == DEVICE_ANY)
			devices = text_format("%s-*", kind);
		else if (rule->minor == DEVICE_ANY)
			devices = text_format("%s-%d", kind, rule->major);
		if (rule->allow)
			LIST_APPEND(allowed.children,
				    variant_pair(variant_text(devices),
						 variant_text(device_access_text(rule->access))));
	}
	unit_add(properties, "DevicePolicy", variant_text("strict"));
	unit_add(properties, "DeviceAllow", allowed);
}

static bool to_microseconds(struct variant *value)
{
	uint64_t result;

	if (*value->type == 'd' && value->real >= 0 && value->real < 1e12)
		result = (uint64_t)(value->real * USEC_PER_SEC);
	else if (!strchr("ynqiuxt", *value->type) ||
		 __builtin_mul_overflow(value->number, USEC_PER_SEC, &result))
		return false;
	*value = variant_number("t", result);
	return true;
}

int unit_add_annotations(unit_properties *properties, oci_pairs annotations, struct error *err)
{
	FOR_EACH (annotation, annotations) {
		const char *name = text_after(annotation->key, "org.systemd.property.");
		struct variant value;

		if (!name)
			continue;

		size_t length = strlen(name);

		if (length < 3 || name[strspn(name, LETTERS)])
			return fail(err, EINVAL, "annotation %s: a property's name is three or more letters",
				    annotation->key);
		if (variant_parse(annotation->value ?: "", &value, err) < 0)
			return fail_within(err, "annotation %s", annotation->key);
		if (length > 3 && text_ends_with(name, "Sec") && islower((unsigned char)name[length - 4])) {
			if (!to_microseconds(&value))
				return fail(err, EINVAL, "annotation %s: expected a number of seconds",
					    annotation->key);
			name = text_format("%.*sUSec", (int)length - 3, name);
		}
		unit_add(properties, name, value);
	}
	return 0;
}
