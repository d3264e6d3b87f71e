#include "policy/score.h"

#define FULL_SCORE 100

const struct score_heading score_headings[SCORE_COUNT] = {
	[SCORE_FILES] = { .key = "files", .name = "files", .weight = 30 },
	[SCORE_NETWORK] = { .key = "network", .name = "network", .weight = 25 },
	[SCORE_PROCESSES] = { .key = "processes", .name = "processes", .weight = 25 },
	[SCORE_SYSCALLS] = { .key = "syscalls", .name = "system calls", .weight = 20 },
	[SCORE_TOTAL] = { .key = "total", .name = "total" },
};

/* A part's costs add up to 100. A weakness that includes a lesser one is in that one's rule too. */
/* clang-format off */
const struct score_rule score_rules[] = {
	{ SCORE_FILES, 25, WEAK_HOST_FILES | WEAK_HOST_MOUNTS,
	  "The host's root, sockets or kernel filesystems can be mounted inside." },
	{ SCORE_FILES, 15, WEAK_DEVICES,
	  "The workload can have a device beyond the usual ones." },
	{ SCORE_FILES, 15, WEAK_VOLUMES,
	  "It can write to a volume of the host's." },
	{ SCORE_FILES, 10, WEAK_WRITABLE_ROOT,
	  "It can write to its root." },
	{ SCORE_FILES, 10, WEAK_LASTING_ROOT,
	  "Those writes go to the engine's root, and outlast the container." },
	{ SCORE_FILES, 10, WEAK_KERNEL_FILES | WEAK_HOST_FILES,
	  "The kernel's files are not all masked or read-only." },
	{ SCORE_FILES, 10, WEAK_SCRATCH_EXEC | WEAK_WRITABLE_ROOT,
	  "No setting stops it from executing what it writes to its root or to /tmp." },
	{ SCORE_FILES, 5, WEAK_SCRATCH_SIZE | WEAK_LASTING_ROOT,
	  "Nothing limits how much it writes there." },

	{ SCORE_NETWORK, 40, WEAK_OPEN_NETWORK,
	  "It has the engine's network, or the host's." },
	{ SCORE_NETWORK, 15, WEAK_HOST_NETWORK,
	  "It has the host's." },
	{ SCORE_NETWORK, 10, WEAK_OPEN_NETWORK | WEAK_HOSTS | WEAK_SECRET_HOSTS,
	  "It can connect to some host." },
	{ SCORE_NETWORK, 10, WEAK_OPEN_NETWORK | WEAK_WIDE_HOSTS,
	  "It can connect to a whole domain or range of addresses." },
	{ SCORE_NETWORK, 15, WEAK_OPEN_NETWORK | WEAK_INBOUND,
	  "Some port can be reached from outside." },
	{ SCORE_NETWORK, 10, WEAK_OPEN_NETWORK | WEAK_INBOUND_ANY,
	  "It chooses those ports itself." },

	{ SCORE_PROCESSES, 20, WEAK_HOST_USERS,
	  "Its uid 0 is the host's." },
	{ SCORE_PROCESSES, 15, WEAK_HOST_PROCESSES,
	  "It has the host's pid or ipc namespace." },
	{ SCORE_PROCESSES, 10, WEAK_ROOT,
	  "It runs as uid 0." },
	{ SCORE_PROCESSES, 10, WEAK_CAPABILITIES,
	  "It can have a capability." },
	{ SCORE_PROCESSES, 15, WEAK_ADDED_CAPABILITIES,
	  "It can have one beyond the engines' default set." },
	{ SCORE_PROCESSES, 10, WEAK_NEW_PRIVILEGES,
	  "A setuid program gives it more privilege." },
	{ SCORE_PROCESSES, 5, WEAK_PIDS,
	  "Nothing limits its processes." },
	{ SCORE_PROCESSES, 5, WEAK_MEMORY,
	  "Nothing limits its memory." },
	{ SCORE_PROCESSES, 5, WEAK_CPU,
	  "Nothing limits its use of the processors." },
	{ SCORE_PROCESSES, 5, WEAK_TIME,
	  "Nothing limits how long it runs." },

	{ SCORE_SYSCALLS, 30, WEAK_HOST_KERNEL,
	  "The host's kernel answers its system calls." },
	{ SCORE_SYSCALLS, 20, WEAK_NO_ALLOW_LIST,
	  "They get there without the profile's allow-list." },
	{ SCORE_SYSCALLS, 30, WEAK_NO_FILTER,
	  "Nor does the config have a filter that denies by default." },
	{ SCORE_SYSCALLS, 10, WEAK_NOT_STRICT,
	  "The allow-list is not the strict one." },
	{ SCORE_SYSCALLS, 10, WEAK_ADDED_SYSCALLS | WEAK_NO_ALLOW_LIST,
	  "Calls beyond the allow-list are allowed." },
	{ 0 },
};
/* clang-format on */

static unsigned points_left(unsigned weaknesses, enum score_part part)
{
	unsigned points = FULL_SCORE;

	for (const struct score_rule *rule = score_rules; rule->text; rule++)
		if (rule->part == part && (rule->weaknesses & weaknesses))
			points -= rule->cost;
	return points;
}

unsigned score_of(unsigned weaknesses, enum score_part part)
{
	unsigned hundredths = 0;

	if (part != SCORE_TOTAL)
		return points_left(weaknesses, part);
	for (enum score_part each = SCORE_FILES; each < SCORE_TOTAL; each++)
		hundredths += score_headings[each].weight * points_left(weaknesses, each);
	return (hundredths + 50) / 100;
}
