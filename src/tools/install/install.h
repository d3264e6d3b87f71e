/* Registering agentbox with a container engine. Planning only reads, so a refusal changes nothing. */
#pragma once

#include "base/error.h"
#include "libocispec/types.h"

#define BACKUP_SUFFIX ".before-agentbox"

struct edit {
	const char *path;
	const char *before, *after; /* NULL for no file */
	bool back_up;
};

struct link_change {
	const char *path;
	const char *target; /* NULL to remove the link */
};

/* A profile as the engine knows it: the runtime's name, and the program that the engine runs. */
struct runtime {
	const char *name, *path;
};

struct installation {
	const char *binary;                /* agentbox; the caller sets this one */
	OCI_LIST(struct runtime) runtimes; /* those that the engine is to know; none when removing */
	oci_strings unhardened;            /* names that we never register, so that any entry is the user's */
	const char *link_directory;

	OCI_LIST(struct edit) edits;
	OCI_LIST(struct link_change) links;
	oci_strings notes;
	const char *reload; /* the command that makes the engine notice; NULL if it needs none */
};

/* `plan` must be zeroed. It gets no edits and no links if all is as it should be. */
_must_check_ int install_plan(const char *engine, bool remove, struct installation *plan, struct error *err);
_must_check_ int install_apply(const struct installation *plan, struct error *err);
