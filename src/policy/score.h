/* How well a policy confines its workload, from 0 to 100. docs/score.md has the rules. */
#pragma once

#include "policy/policy.h"

enum score_part {
	SCORE_FILES,
	SCORE_NETWORK,
	SCORE_PROCESSES,
	SCORE_SYSCALLS,
	SCORE_TOTAL,
};
#define SCORE_COUNT (SCORE_TOTAL + 1)

#define FOR_EACH_SCORE_PART(part) for (enum score_part part = SCORE_FILES; part < SCORE_COUNT; part++)

/* What a policy can leave open, as bits of a set. */
enum weakness {
	WEAK_HOST_FILES = 1 << 0,
	WEAK_HOST_MOUNTS = 1 << 1,
	WEAK_DEVICES = 1 << 2,
	WEAK_VOLUMES = 1 << 3,
	WEAK_WRITABLE_ROOT = 1 << 4,
	WEAK_LASTING_ROOT = 1 << 5,
	WEAK_KERNEL_FILES = 1 << 6,
	WEAK_SCRATCH_EXEC = 1 << 7,
	WEAK_SCRATCH_SIZE = 1 << 8,
	WEAK_OPEN_NETWORK = 1 << 9,
	WEAK_HOST_NETWORK = 1 << 10,
	WEAK_HOSTS = 1 << 11,
	WEAK_WIDE_HOSTS = 1 << 12,
	WEAK_SECRET_HOSTS = 1 << 13,
	WEAK_INBOUND = 1 << 14,
	WEAK_INBOUND_ANY = 1 << 15,
	WEAK_HOST_USERS = 1 << 16,
	WEAK_HOST_PROCESSES = 1 << 17,
	WEAK_ROOT = 1 << 18,
	WEAK_CAPABILITIES = 1 << 19,
	WEAK_ADDED_CAPABILITIES = 1 << 20,
	WEAK_NEW_PRIVILEGES = 1 << 21,
	WEAK_PIDS = 1 << 22,
	WEAK_MEMORY = 1 << 23,
	WEAK_CPU = 1 << 24,
	WEAK_TIME = 1 << 25,
	WEAK_HOST_KERNEL = 1 << 26,
	WEAK_NO_FILTER = 1 << 27,
	WEAK_NO_ALLOW_LIST = 1 << 28,
	WEAK_NOT_STRICT = 1 << 29,
	WEAK_ADDED_SYSCALLS = 1 << 30,
};

struct score_heading {
	const char *key, *name; /* in JSON, and in text */
	unsigned weight;        /* in percent of the total */
};

struct score_rule {
	enum score_part part;
	unsigned cost;
	unsigned weaknesses; /* it applies if the policy has any of these */
	const char *text;
};

extern const struct score_heading score_headings[SCORE_COUNT];
/* Ends with a zeroed entry. */
extern const struct score_rule score_rules[];

unsigned score_of(unsigned weaknesses, enum score_part part);

/* weaknesses.c */
unsigned policy_weaknesses(const struct policy *policy);
/* The destinations of the binds through which the workload can write to the host. */
oci_strings policy_writable_volumes(const struct policy *policy);

/* remedies.c: the change that would raise a part most. */
struct score_advice {
	unsigned gain; /* 0 if there is none */
	const char *text;
	oci_pairs settings; /* those that it sets */
};

struct score_advice score_advise(const struct policy *policy, enum score_part part);
