/* How the resources of an `update` relate to those in force. No I/O. */
#pragma once

#include "libocispec/oci.h"

/* Some values are written in pairs. Where `change` gives one, the other comes from `saved`. */
void resources_complete(const struct oci_resources *saved, struct oci_resources *change);

/* Updates `saved` to what is in force after `change`. Device rules cannot change after `create`. */
void resources_merge(struct oci_resources *saved, const struct oci_resources *change);
