/*
 * The WebAssembly engine has a root of its own, so no file of the image's or a volume's is where the engine
 * or its loader looks for libraries, plugins, settings or compiled code. That root has no procfs either, in
 * which a module could open the engine's memory.
 */
#pragma once

#include "policy/policy.h"

/* Where that root is mounted in the container. The image cannot have a link there. */
#define WASM_ROOT "/proc"
/* In that root: */
#define WASM_ENGINE "/engine/program"
#define WASM_LOADER "/engine/loader"
#define WASM_LIBRARIES "/engine/lib"
#define WASM_CONTAINER "/container"
#define WASM_MODULES "/module"

struct wasm_launch {
	const char *engine; /* its path on the host */
	bool has_loader;
	const char *module; /* in the engine's root */
	oci_strings args;   /* those after the module's name */
	oci_strings env;
	oci_pairs directories; /* to pre-open: the module's name for each, and its path in the container */
};

/* The engine's command line. Its own environment is to be empty, since variables would steer it. */
_must_check_ int wasm_command(const struct wasm_launch *launch, oci_strings *args, struct error *err);
