/*
 * libseccomp, loaded with dlopen only when there is something to compile. Never open it inside a container,
 * where the library would come from the image.
 */
#pragma once

#include <seccomp.h>

#include "base/error.h"

#define LIBRARY_FUNCTIONS(each)                                                                              \
	each(version) each(init) each(release) each(attr_set) each(arch_add) each(syscall_resolve_name_arch) \
		each(rule_add_array) each(export_bpf)

struct library {
	void *handle;
	const char *path; /* NULL if it is not known */
#define DECLARE_FUNCTION(name) __typeof__(seccomp_##name) *name;
	LIBRARY_FUNCTIONS(DECLARE_FUNCTION)
};

_must_check_ int library_open(struct library *library, struct error *err);
void library_close(struct library *library);
