/* Converts between the names and the numbers of capabilities. */
#pragma once

#include "libocispec/types.h"

/* The number of a name such as "CAP_CHOWN", in any case; -1 if it is unknown. */
int capability_number(const char *name);
/* The name of every capability that this build knows, in order of number. */
oci_strings capability_names(void);
