/* The steps behind process_prepare. */
#pragma once

#include "linux/process/process.h"
#include "sys/root.h"

_must_check_ int labels_apply(const struct oci_process *spec, struct error *err);
_must_check_ int groups_apply(const struct process *process, struct error *err);
_must_check_ int credentials_apply(const struct process *process, struct error *err);
_must_check_ int streams_prepare(const struct process *process, struct error *err);
_must_check_ int program_find(const char *name, oci_strings env, const char **path, struct error *err);

/* What wasm_root_enter gives. Neither may reach the engine. */
struct wasm_places {
	struct root container;
	int modules;
};

void wasm_places_close(struct wasm_places *places);
/* In place of program_find: sets the program, the arguments and the environment to the engine's. */
_must_check_ int wasm_module_prepare(struct process *process, const struct wasm_places *places,
				     oci_strings env, struct error *err);
