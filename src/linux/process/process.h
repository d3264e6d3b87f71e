/*
 * Confines the calling process, which is already in the container's namespaces and root. It comes in two
 * halves so that `create` finds whatever can fail, and `start` can still do the little that needs privilege.
 */
#pragma once

#include <sys/types.h>

#include "policy/config/private_ids.h"
#include "policy/process_plan.h"

struct process {
	const struct process_plan *plan;
	int passed_fds; /* how many descriptors from 3 up are the workload's, if the caller passed them */
	bool has_no_program; /* a box's init, whose `program` is the working directory */
	bool hardened;
	struct private_ids ids;  /* of `userns` */
	int user_namespace;      /* theirs, or -1; it must be among the descriptors to keep */
	bool keeps_admin;        /* CAP_SYS_ADMIN, from process_prepare until process_drop_admin */
	const char *usable_home; /* if set, any other HOME that cannot be written becomes /tmp */
	const char *wasm_engine; /* if set, the program is a module for the engine at that path on the host */
	bool is_first;           /* ... of the container's processes */
	bool sleeps;             /* ... and a module that only sleeps takes its place */

	/* Set by process_prepare. */
	const char *program;
	char **argv, **envp;
};

_must_check_ int process_check_labels(const struct oci_process *spec, struct error *err);
/* From the runtime, which has the privilege that a user namespace lacks. */
_must_check_ int process_grant(const struct process_plan *plan, pid_t pid, struct error *err);
_must_check_ int process_set_cpus(pid_t pid, const struct bitmap *cpus, struct error *err); /* NULL: all */
/* The one that the container with this id shares, or with a NULL id one of its own. */
_must_check_ int process_join_keyring(const struct process_plan *plan, const char *id, struct error *err);

/* While still in the caller's mount namespace: lets private users open the caller's streams again. */
void streams_map(const struct process *process);
/* A new pty becomes the controlling terminal, and the standard streams up to `last_stream`. */
_must_check_ int process_open_terminal(const struct process *process, int last_stream, int *master,
				       struct error *err);

/* Closes procfs and our descriptors but `keep`, becomes the user in its namespace, and finds the program. */
_must_check_ int process_prepare(struct process *process, const int *keep, size_t keep_count,
				 struct error *err);

/* Becomes the user and finds the program, for a process that is not going to run it. */
_must_check_ int process_resolve(struct process *process, struct error *err);
mode_t process_umask(const struct oci_process *spec);
/* Scheduling, the personality and the memory policy. process_prepare does this too. */
_must_check_ int attributes_apply(const struct process_plan *plan, struct error *err);
/* Root of the container, with no group. It has every capability of that user namespace. */
_must_check_ int process_become_root(const struct process *process, struct error *err);
/* Every one, from every set. */
_must_check_ int process_drop_capabilities(struct error *err);

_must_check_ int process_raise_admin(const struct process *process, struct error *err);
/* Gives up what was kept, and checks that the process is what the plan says. */
_must_check_ int process_drop_admin(const struct process *process, struct error *err);
/* The resource limits and no_new_privs. */
_must_check_ int process_restrict(const struct process *process, struct error *err);
