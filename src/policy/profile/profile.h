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
/* The built-in ones, then the caller's files. The files are not read, so loading one may still fail. */
_must_check_ int profile_list_names(oci_strings *names, struct error *err);

/* By name, or by path if `choice` has a slash. */
_must_check_ int profile_load(const char *choice, struct profile *profile, struct error *err);

/* Applies the `agentbox.*` annotations. The profile is untouched on failure. */
_must_check_ int profile_annotate(struct profile *profile, oci_pairs annotations, struct error *err);

/* For the state. Reading tolerates settings that did not exist when it was written. */
struct json *profile_to_json(const struct profile *profile);
_must_check_ int profile_from_json(const struct json *saved, struct profile *profile, struct error *err);

enum change_kind {
	CHANGE_REWRITE,
	CHANGE_REFUSAL,
	CHANGE_NOTE,
};

struct change {
	enum change_kind kind;
	const char *setting; /* NULL if no setting lifts it */
	const char *text;
};
typedef OCI_LIST(struct change) change_list;

struct rewritten {
	struct oci_config config;
	struct policy policy;
	change_list changes;
};

/* A pure function of a valid config. The result shares what did not change with `config`. */
void profile_rewrite(const struct profile *profile, const struct oci_config *config,
		     const struct facts *facts, struct rewritten *rewritten);
/* Who will run a process that is configured to run as `user`. */
struct oci_user profile_final_user(const struct profile *profile, const struct oci_user *user);

/* Whether `volume-owner` is about this mount, and so whether it is worth trying to map it. */
bool source_wants_owner_mapped(const struct profile *profile, const struct oci_config *config,
			       const struct oci_mount *mount, const struct source_facts *source);

/* Fails with the first refusal, if there is one. */
_must_check_ int changes_check(const struct profile *profile, change_list changes, struct error *err);
struct json *changes_to_json(change_list changes);
_must_check_ int changes_from_json(const struct json *saved, change_list *changes, struct error *err);

/* Holds a process for `exec` to the profile. `saved` is the config that the container was created with. */
_must_check_ int profile_apply_to_exec(const struct profile *profile, const struct oci_config *saved,
				       struct oci_process *process, struct error *err);
/* The same for `update`. */
_must_check_ int profile_apply_to_update(const struct profile *profile, const struct oci_config *saved,
					 struct oci_resources *resources, struct error *err);
struct syscall_policy profile_syscall_policy(const struct profile *profile);

/* "agentbox.KEY" for each setting that an annotation could loosen. */
oci_strings profile_annotation_names(void);
