/* The passes of the rewrite. Each copies a list before it changes it, since the input shares it. */
#pragma once

#include "base/list.h"
#include "base/text.h"
#include "policy/profile/profile.h"

struct rewrite {
	const struct profile *profile;
	const struct settings *settings;
	const struct facts *facts;
	struct oci_config config;
	struct policy policy; /* gets the config and the changes at the end */
	change_list changes;
	const char *users_obstacle; /* from rewrite_users, for judge_users */
};

/*
 * A refusal's text follows the words `profile "NAME" refuses`, and ends with the remedy. It must not hold
 * the words for a missing or forbidden file, from which engines derive the exit statuses 126 and 127.
 */
void change_add(struct rewrite *rewrite, enum change_kind kind, const char *setting, const char *format, ...)
	_printf_(4, 5);

#define changed(rewrite, setting, ...) change_add((rewrite), CHANGE_REWRITE, (setting), __VA_ARGS__)
#define refuse(rewrite, setting, ...) change_add((rewrite), CHANGE_REFUSAL, (setting), __VA_ARGS__)
#define note(rewrite, setting, ...) change_add((rewrite), CHANGE_NOTE, (setting), __VA_ARGS__)

#define ONLY_UNHARDENED "no setting allows that, only the unhardened runtime agentbox-oci"

void rewrite_process(struct rewrite *rewrite);
void rewrite_patterns(struct rewrite *rewrite);
void judge_command(struct rewrite *rewrite, oci_strings args);
void rewrite_namespaces(struct rewrite *rewrite);
/* Before the mounts. */
void rewrite_users(struct rewrite *rewrite);
/* Late, since another refusal of the same request says more. */
void judge_users(struct rewrite *rewrite);
void judge_exec_users(struct rewrite *rewrite, const struct policy *policy);
void rewrite_layout(struct rewrite *rewrite);
void rewrite_mounts(struct rewrite *rewrite);
/* Returns whether the mount is to be id-mapped. */
bool rewrite_owner(struct rewrite *rewrite, const struct oci_mount *mount, const struct source_facts *source);
/* After every mask has been added. */
void judge_mount_points(struct rewrite *rewrite);
/* After that, since it may move mounts. */
void pin_ways_in_box(struct rewrite *rewrite);
void rewrite_root(struct rewrite *rewrite);
void rewrite_devices(struct rewrite *rewrite);
void rewrite_limits(struct rewrite *rewrite);
void rewrite_gateway(struct rewrite *rewrite);
void rewrite_monitor(struct rewrite *rewrite);
void rewrite_secrets(struct rewrite *rewrite);
/* Last, since a wall wraps what the other passes have made. */
void rewrite_isolation(struct rewrite *rewrite);
void set_secret_variables(const struct secrets_policy *secrets, struct oci_process *process);

bool is_pause_container(const struct rewrite *rewrite);
void refuse_unenforced(struct rewrite *rewrite, const char *key, const char *lacking);

/* For `update`: the config holds the new resources, in which absent means unchanged. */
void rewrite_updated_limits(struct rewrite *rewrite, const struct oci_resources *saved);
/* Returns whether RLIMIT_NPROC was higher. */
bool lower_nproc(struct oci_process *process, uint64_t limit);
/* Holds the process to `limit` tasks without a cgroup. */
void limit_pids_by_rlimit(struct rewrite *rewrite, uint64_t limit);
/* Moves limits out of `unified` into their own fields, and refuses what no limit would hold. */
void rewrite_raw_resources(struct rewrite *rewrite);

bool exceeds_engine_defaults(oci_strings capabilities);
/* Whether a new filesystem of this type reaches nothing of the host's. */
bool mount_type_is_harmless(const char *type, bool readonly);
bool device_is_allowed(const struct rewrite *rewrite, struct device_number device);
/* Adds those of `paths` that `list` lacks. */
void protect_paths(struct rewrite *rewrite, oci_strings *list, oci_strings paths, const char *setting,
		   const char *verb);
oci_strings usual_masked_paths(void);
