/* Intel RDT, through the resctrl filesystem. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "libocispec/oci.h"

/* Names the directories that will be the container's own, and so ours to remove. Either may be NULL. */
_must_check_ int rdt_locate(const struct oci_intel_rdt *rdt, const char *id, const char **group,
			    const char **monitor, struct error *err);
/* Makes the groups if they are missing, and writes the schemata. */
_must_check_ int rdt_apply(const struct oci_intel_rdt *rdt, const char *id, struct error *err);
_must_check_ int rdt_add_process(const struct oci_intel_rdt *rdt, const char *id, pid_t pid,
				 struct error *err);
_must_check_ int rdt_remove(const char *group, const char *monitor, struct error *err);
