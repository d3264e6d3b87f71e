/* One command in a container that needs no image, bundle or engine. */
#pragma once

#include "protocol/report.h"
#include "runtime/runtime.h"

struct sandbox_request {
	const char *state_root;
	enum cgroup_choice cgroup_choice;
	const struct profile *profile;
	oci_strings command;
	const char *image;              /* NULL for the host's system directories */
	const char *workspace;          /* SRC[:DEST], or NULL */
	oci_strings readonly, writable; /* each SRC[:DEST] */
	oci_strings env;                /* each NAME or NAME=VALUE */
	bool captures;
};

/* Never fails: the report says what went wrong. `err` holds that text. */
struct report sandbox_run(const struct sandbox_request *request, struct error *err);
/* The report for a command that was never tried. */
struct report sandbox_failure(bool captures, const struct error *failure);
