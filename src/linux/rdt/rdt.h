/* Intel RDT, through the resctrl filesystem. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "libocispec/oci.h"

/*
 * Gives the resctrl control group and monitoring group that belong to this container alone, and that
 * rdt_remove will remove. Either may be NULL.
 */
_must_check_ int rdt_locate(const struct oci_intel_rdt *rdt, const char *id, const char **group,
			    const char **monitor, struct error *err);
/* Makes the groups if they are missing, and writes the schemata. */
_must_check_ int rdt_apply(const struct oci_intel_rdt *rdt, const char *id, struct error *err);
_must_check_ int rdt_add_process(const struct oci_intel_rdt *rdt, const char *id, pid_t pid,
				 struct error *err);
_must_check_ int rdt_remove(const char *group, const char *monitor, struct error *err);
