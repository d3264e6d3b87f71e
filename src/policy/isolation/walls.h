/*
 * A wall is one value of `isolation`: what answers the workload's system calls. Its engine runs inside the
 * usual hardened container, in the workload's place.
 */
#pragma once

#include "policy/profile/settings.h"

struct profile;
struct rewrite;

struct wall_engine {
	const char *program; /* its name in the system's directories */
	const char *package;
	const char *options; /* its first arguments, if the wall's engines differ in those */
};

/* How a wall stands to one setting. One without a row can only keep the value that it has in `agent`. */
struct wall_setting {
	const char *key;
	const char *how; /* or, with `only`, why it cannot; NULL if the container does it as it always does */
	const char *only; /* if it cannot enforce the setting: the one value that asks nothing of it */
};

struct wall {
	const char *name; /* of the setting's value, and of the built-in profile */
	const char *summary;
	/* Both end with a zeroed entry. The first engine that is installed is used. */
	const struct wall_engine *engines;
	const struct wall_setting *settings;
	bool needs_libraries; /* the facts are to have the engine's loader and libraries */
	/* The last pass of the rewrite, and of those for `exec` and `update`. Each may be NULL. */
	void (*rewrite)(struct rewrite *rewrite);
	void (*rewrite_exec)(struct rewrite *rewrite, const struct policy *policy);
	void (*rewrite_update)(struct rewrite *rewrite, const struct policy *policy);
};

extern const struct wall wall_namespaces, wall_gvisor, wall_wasm, wall_microvm;

#define FOR_EACH_ISOLATION(isolation) \
	for (enum isolation isolation = ISOLATION_NAMESPACES; isolation < ISOLATION_COUNT; isolation++)

const struct wall *wall_of(enum isolation isolation);
bool wall_needs_engine(const struct wall *wall);
/* The engine that a file is, by the start of its name; or NULL. */
const struct wall_engine *wall_engine_at(const struct wall *wall, const char *path);
/* "A or B". */
const char *wall_programs(const struct wall *wall);
const char *wall_packages(const struct wall *wall);

/* The row, with `how` filled in. */
struct wall_setting wall_setting_of(const struct wall *wall, const struct setting *setting);
/* The text of the refusal, if the profile's wall cannot enforce this setting as it is set; or NULL. */
const char *wall_refusal(const struct settings *settings, const struct setting *setting);
/* For a profile that has a wall's name and results in another isolation: a line that says so; or NULL. */
const char *wall_name_warning(const struct profile *profile);
