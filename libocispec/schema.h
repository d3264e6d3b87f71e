/* Converts between JSON trees and C structs, driven by the tables that fields.h describes. */
#pragma once

#include "libocispec/json.h"

struct schema;

/* `out` must be zeroed. `name` starts each error, followed by the JSON path. */
bool schema_decode(oci_allocator alloc, const struct schema *schema, const char *name,
		   const struct json *root, void *out, struct oci_error *error);

struct json *schema_encode(oci_allocator alloc, const struct schema *schema, const void *value);
