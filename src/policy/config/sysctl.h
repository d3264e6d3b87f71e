/* The names in `linux.sysctl`: which file each one is, and which namespace it belongs to. */
#pragma once

#include "policy/config/namespace_types.h"

/* The path below /proc/sys. As for sysctl(8), a name whose first separator is a slash keeps its dots. */
const char *sysctl_path(const char *name);
/* The namespace that holds the setting; NAMESPACE_COUNT if it belongs to the whole machine. */
enum namespace_index sysctl_namespace(const char *name);
