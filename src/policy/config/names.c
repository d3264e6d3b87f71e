#include "policy/config/names.h"

#include <string.h>
#include <sys/personality.h>
#include <sys/resource.h>

#include "base/list.h"
#include "base/text.h"

/* clang-format off */
#define NAMED(constant) { #constant, constant }

const struct named_number rlimit_names[] = {
	NAMED(RLIMIT_AS), NAMED(RLIMIT_CORE), NAMED(RLIMIT_CPU), NAMED(RLIMIT_DATA),
	NAMED(RLIMIT_FSIZE), NAMED(RLIMIT_LOCKS), NAMED(RLIMIT_MEMLOCK), NAMED(RLIMIT_MSGQUEUE),
	NAMED(RLIMIT_NICE), NAMED(RLIMIT_NOFILE), NAMED(RLIMIT_NPROC), NAMED(RLIMIT_RSS),
	NAMED(RLIMIT_RTPRIO), NAMED(RLIMIT_RTTIME), NAMED(RLIMIT_SIGPENDING), NAMED(RLIMIT_STACK),
	{ 0 },
};

/* The numbers below are the kernel's; the headers of older distributions lack some of them. */
const struct named_number scheduler_policy_names[] = {
	{ "SCHED_OTHER", 0 }, { "SCHED_FIFO", 1 }, { "SCHED_RR", 2 }, { "SCHED_BATCH", 3 },
	{ "SCHED_ISO", 4 }, { "SCHED_IDLE", 5 }, { "SCHED_DEADLINE", 6 },
	{ 0 },
};

const struct named_number scheduler_flag_names[] = {
	{ "SCHED_FLAG_RESET_ON_FORK", 0x01 }, { "SCHED_FLAG_RECLAIM", 0x02 }, { "SCHED_FLAG_DL_OVERRUN", 0x04 },
	{ "SCHED_FLAG_KEEP_POLICY", 0x08 }, { "SCHED_FLAG_KEEP_PARAMS", 0x10 },
	{ "SCHED_FLAG_UTIL_CLAMP_MIN", 0x20 }, { "SCHED_FLAG_UTIL_CLAMP_MAX", 0x40 },
	{ 0 },
};

const struct named_number io_class_names[] = {
	{ "IOPRIO_CLASS_RT", 1 }, { "IOPRIO_CLASS_BE", 2 }, { "IOPRIO_CLASS_IDLE", 3 },
	{ 0 },
};

const struct named_number personality_names[] = {
	{ "LINUX", PER_LINUX }, { "LINUX32", PER_LINUX32 },
	{ 0 },
};

const struct named_number memory_mode_names[] = {
	{ "MPOL_DEFAULT", 0 }, { "MPOL_PREFERRED", 1 }, { "MPOL_BIND", 2 }, { "MPOL_INTERLEAVE", 3 },
	{ "MPOL_LOCAL", 4 }, { "MPOL_PREFERRED_MANY", 5 }, { "MPOL_WEIGHTED_INTERLEAVE", 6 },
	{ 0 },
};

const struct named_number memory_flag_names[] = {
	{ "MPOL_F_NUMA_BALANCING", 1 << 13 }, { "MPOL_F_RELATIVE_NODES", 1 << 14 },
	{ "MPOL_F_STATIC_NODES", 1 << 15 },
	{ 0 },
};
/* clang-format on */

int name_to_number(const struct named_number *table, const char *field, const char *name, int *number,
		   struct error *err)
{
	for (const struct named_number *row = table; row->name; row++)
		if (text_equal(row->name, name)) {
			*number = row->number;
			return 0;
		}
	return fail(err, EINVAL, "%s: expected one of %s, got \"%s\"", field,
		    strings_join(names_in(table), ", "), name ?: "");
}

int names_to_flags(const struct named_number *table, const char *field, oci_strings names, int *flags,
		   struct error *err)
{
	int all = 0, flag;

	FOR_EACH (name, names) {
		TRY(name_to_number(table, field, *name, &flag, err));
		all |= flag;
	}
	*flags = all;
	return 0;
}

oci_strings names_in(const struct named_number *table)
{
	oci_strings names = { 0 };

	for (; table->name; table++)
		LIST_APPEND(names, table->name);
	return names;
}

int bitmap_parse(const char *field, const char *text, const struct bitmap **bitmap, struct error *err)
{
	oci_strings ranges = strings_split(text ?: "", ", ");
	struct bitmap *result = text_empty(text) ? NULL : NEW(struct bitmap);

	if (result && (ranges.count == 0 || ranges.count > BITMAP_BITS))
		return fail(err, EINVAL, "%s: expected 1 to %d numbers or ranges", field, BITMAP_BITS);
	for (size_t i = 0; result && i < ranges.count; i++) {
		const char *range = ranges.items[i], *dash = strchr(range, '-');
		uint64_t first, last;

		if (!parse_uint(text_copy_part(range, strcspn(range, "-")), BITMAP_BITS - 1, &first) ||
		    !parse_uint(dash ? dash + 1 : range, BITMAP_BITS - 1, &last) || first > last)
			return fail(err, EINVAL,
				    "%s: expected a list such as 0-3,7 of numbers below %d, got \"%s\"",
				    field, BITMAP_BITS, text);
		for (uint64_t bit = first; bit <= last; bit++)
			result->words[bit / BITMAP_WORD_BITS] |= 1UL << (bit % BITMAP_WORD_BITS);
	}
	*bitmap = result;
	return 0;
}

int bitmap_count(const struct bitmap *bitmap)
{
	int count = 0;

	FOR_EACH_IN_ARRAY (word, bitmap->words)
		count += __builtin_popcountl(*word);
	return count;
}
