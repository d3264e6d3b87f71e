/* What the supervisor has seen. Of fixed size, so that it can be shared with the process that started it. */
#pragma once

#include "linux/cgroup/usage.h"

#define OUTCOME_NAME_MAX 272 /* a host name and a port */
#define OUTCOME_MAX_DENIALS 256
#define OUTCOME_MAX_CONNECTIONS 64

enum denial_kind {
	DENIAL_SYSCALL,
	DENIAL_HOST,
	DENIAL_LIMIT,
};

struct denial_count {
	enum denial_kind kind;
	char name[OUTCOME_NAME_MAX];
	const char *reason; /* a constant, or NULL */
	uint64_t count;
};

struct connection_count {
	bool inbound;
	char name[OUTCOME_NAME_MAX];
	uint64_t count, bytes_sent, bytes_received; /* by the workload */
};

enum cut_short {
	CUT_NOT,
	CUT_BY_TIMEOUT,
	CUT_BY_CPU_TIME,
	CUT_FOR_LOST_SUPERVISOR, /* by `sandbox`, which would not run on with no clock */
};

struct outcome {
	enum cut_short cut_short;
	struct oci_uint figures[CGROUP_FIGURE_COUNT];
	size_t denial_count, host_count, connection_count;
	struct denial_count denials[OUTCOME_MAX_DENIALS];
	struct connection_count connections[OUTCOME_MAX_CONNECTIONS];
};

/* Both return the entry that they added to. Past a fixed number of hosts, the rest share one entry. */
const struct denial_count *outcome_deny(struct outcome *outcome, enum denial_kind kind, const char *name,
					const char *reason, uint64_t count);
const struct connection_count *outcome_connect(struct outcome *outcome, bool inbound, const char *name,
					       uint64_t bytes_sent, uint64_t bytes_received);

bool outcome_met_limit(const struct outcome *outcome, const char *setting);
/* The setting that would allow it. */
const char *denial_setting(const struct denial_count *denial);
