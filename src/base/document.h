/* libocispec, bound to the arena and to `struct error`. */
#pragma once

#include "base/error.h"
#include "libocispec/schema.h"

_must_check_ int document_parse(const char *name, const char *text, size_t length, unsigned flags,
				struct json **root, struct error *err);
/* `out` must be zeroed. */
_must_check_ int document_decode(const struct schema *schema, const char *name, const struct json *root,
				 void *out, struct error *err);
/* -EPROTONOSUPPORT if the "format" of a stored document is later than `newest`. */
_must_check_ int document_check_format(const char *name, const struct json *root, unsigned newest,
				       struct error *err);
struct json *document_encode(const struct schema *schema, const void *value);
const char *document_print(const struct json *root, unsigned flags);

/* Nodes for json_append. */
struct json *json_new(enum json_type type);
struct json *json_bool(bool value);
struct json *json_int(int64_t value);
struct json *json_uint(uint64_t value);
struct json *json_string(const char *text); /* NULL gives null */
struct json *json_bytes(const char *bytes, size_t length);
struct json *json_strings(oci_strings list);
