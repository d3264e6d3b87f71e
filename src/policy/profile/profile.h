/* Profiles, and what they do to a config. */
#pragma once

#include "base/error.h"
#include "libocispec/oci.h"
#include "policy/policy.h"
#include "policy/profile/facts.h"
#include "policy/profile/settings.h"

#define DEFAULT_PROFILE "agent"

struct profile {
	const char *name;
	bool hardened;
	struct settings settings;
	oci_strings annotated; /* the keys that annotations set */
	const char *file;      /* NULL for a built-in profile, and for a saved one */
};

oci_strings profile_builtin_names(void);
/* -ENOENT if there is none by that name. */
_must_check_ int profile_builtin(const char *name, struct profile *profile, struct error *err);
/* Applies the `agentbox.*` annotations. The profile is untouched on failure. */
_must_check_ int profile_annotate(struct profile *profile, oci_pairs annotations, struct error *err);

/* For the saved policy. Reading tolerates settings that did not exist when it was written. */
struct json *profile_to_json(const struct profile *profile);
_must_check_ int profile_from_json(const struct json *saved, struct profile *profile, struct error *err);
/* The same for a container that exists. If it is older than `userns`, it has the host's ids. */
_must_check_ int profile_from_container(const struct json *saved, struct profile *profile, struct error *err);

/* A pure function of a valid config. The result shares what did not change with `config`. */
void profile_rewrite(const struct profile *profile, const struct oci_config *config,
		     const struct facts *facts, struct policy *policy);
/* Who will run a process that is configured to run as `user`. */
struct oci_user profile_final_user(const struct profile *profile, const struct oci_user *user);

/* Whether `userns` is about this container at all, and if so why it must have the host's ids, or NULL. */
bool users_are_wanted(const struct profile *profile, const struct oci_config *config,
		      const struct facts *facts);
const char *users_obstacle(const struct profile *profile, const struct oci_config *config,
			   const struct facts *facts);
bool source_needs_id_mapping(const struct source_facts *source);

/* Whether `volume-owner` is about this mount, and so whether it is worth trying to map it. */
bool source_wants_owner_mapped(const struct profile *profile, const struct oci_config *config,
			       const struct oci_mount *mount, const struct source_facts *source);

/* Whether a mask or a read-only path or mount lies inside one of the config's mounts. */
bool mount_has_protected_parts(const struct oci_config *config, size_t index);

/* Fails with the first refusal, if there is one. */
_must_check_ int changes_check(const struct profile *profile, change_list changes, struct error *err);
struct json *changes_to_json(change_list changes);
_must_check_ int changes_from_json(const struct json *saved, change_list *changes, struct error *err);

/* Rewrites or refuses a process for `exec`. It reads only the caller's facts and `root_is_host_root`. */
_must_check_ int profile_apply_to_exec(const struct policy *policy, const struct facts *facts,
				       struct oci_process *process, struct error *err);

/* These two fail with a refusal if one of `deny-patterns` matches. */
_must_check_ int profile_check_command(const struct profile *profile, oci_strings args, struct error *err);
_must_check_ int profile_check_code(const struct profile *profile, const char *code, struct error *err);

struct update {
	struct oci_resources resources; /* an absent field stays as it is */
	const char *l3_cache_schema, *mem_bw_schema;
};

/* The same for `update`. Of the facts, it reads only `allowed_devices`. */
_must_check_ int profile_apply_to_update(const struct policy *policy, const struct facts *facts,
					 struct update *update, struct error *err);

struct syscall_policy profile_syscall_policy(const struct profile *profile);

/* "agentbox.KEY" for each setting that an annotation could loosen. */
oci_strings profile_annotation_names(void);
