/* What `explain` says of a policy's wall. */
#pragma once

#include "policy/policy.h"

/* A section with the settings that the wall treats in its own way; empty under `namespaces`. */
const char *wall_as_text(const struct policy *policy);
/* With every setting; null under `oci`. */
struct json *wall_as_json(const struct policy *policy);
