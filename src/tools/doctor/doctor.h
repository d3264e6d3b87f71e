/* What this host can and cannot enforce for the caller. */
#pragma once

#include "host/profile_files.h"
#include "linux/cgroup/cgroup.h"

enum verdict {
	VERDICT_OK,
	VERDICT_WARNING, /* containers run, but something is missing */
	VERDICT_FAILURE,
};

struct finding {
	const char *check;
	enum verdict verdict;
	const char *text;
	const char *remedy; /* NULL when all is well */
};

struct examination {
	const char *runtime; /* the agentbox binary */
	const char *state_root;
	const char *profile_choice;
	enum cgroup_choice cgroup_choice;
	struct profile profile;
	const char *sandbox_failure;  /* NULL if the trial sandbox ran */
	bool only_sandbox_has_userns; /* the caller has none, except through our AppArmor profile */
	OCI_LIST(struct finding) findings;
};

/* Takes the binary, the state root and the two choices, and fills in the rest. */
void doctor_examine(struct examination *examination);

void finding_add(struct examination *examination, const char *check, enum verdict verdict, const char *text,
		 const char *remedy);

void examine_cgroups(struct examination *examination);
void examine_user_namespaces(struct examination *examination);
void examine_subordinate_ids(struct examination *examination);
void examine_engines(struct examination *examination);
const char *remedy_for_trial(const char *failure);
/* Sets `sandbox_failure`, which examine_user_namespaces and examine_sandbox read. */
void try_sandbox(struct examination *examination);
void examine_sandbox(struct examination *examination);
void examine_walls(struct examination *examination);
void examine_by_trial(struct examination *examination);

/*
 * Runs agentbox with these words after the global options. Returns its status, with both streams in
 * `output`.
 */
_must_check_ int call_runtime(const struct examination *examination, const char *state_root,
			      const char *profile, oci_strings words, char **output, struct error *err);

const char *temporary_directory(void);
bool program_on_path(const char *name);
