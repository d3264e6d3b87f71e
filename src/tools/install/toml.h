/* Reads TOML into a JSON tree, to check a file and look into it. Nothing writes the tree back. */
#pragma once

#include "base/error.h"
#include "libocispec/json.h"

/* Numbers and dates become JSON_NUMBER nodes, as they were written. `name` starts each error. */
_must_check_ int toml_parse(const char *name, const char *text, struct json **root, struct error *err);

/* The value at a path of keys, or NULL. */
#define TOML_GET(root, ...) toml_get((root), (const char *const[]){ __VA_ARGS__, NULL })
const struct json *toml_get(const struct json *root, const char *const keys[]);

/* For a key or a value. */
const char *toml_quote(const char *text);
