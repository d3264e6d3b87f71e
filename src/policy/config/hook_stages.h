/* The stages at which OCI hooks run, and their names in a config. */
#pragma once

#include "libocispec/oci.h"

enum hook_stage {
	HOOK_PRESTART,
	HOOK_CREATE_RUNTIME,
	HOOK_CREATE_CONTAINER,
	HOOK_START_CONTAINER,
	HOOK_POSTSTART,
	HOOK_POSTSTOP,
	HOOK_STAGE_COUNT,
};

extern const char *const hook_stage_names[HOOK_STAGE_COUNT];

oci_hook_list hooks_of_stage(const struct oci_hooks *hooks, enum hook_stage stage);
