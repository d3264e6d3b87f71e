/* Keeps the runtime's binary out of reach of a container that names /proc/self/exe (CVE-2019-5736). */
#pragma once

#include "base/error.h"

/* Returns 0 only in a process that runs from a sealed copy; any other is replaced by one. */
_must_check_ int seal_own_binary(char **argv, struct error *err);
