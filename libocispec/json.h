/* JSON text to and from a tree. */
#pragma once

#include "libocispec/types.h"

#define JSON_MAX_BYTES ((size_t)16 << 20)
#define JSON_MAX_DEPTH 64

enum json_type {
	JSON_NULL,
	JSON_BOOL,
	JSON_NUMBER,
	JSON_STRING,
	JSON_ARRAY,
	JSON_OBJECT,
};

struct json {
	enum json_type type;
	bool boolean;
	const char *key;  /* of an object's member */
	const char *text; /* a string's bytes, or a number as it was written */
	size_t length;    /* of text, which may hold NUL only in a tree built for writing */
	size_t count;     /* of children */
	struct json *first, *last, *next;
};

enum json_flags {
	JSON_COMMENTS = 1 << 0, /* reading: allow them */
	JSON_PRETTY = 1 << 1,   /* writing: indent */
	/* Both: bytes that are not UTF-8 pass unchanged. For paths and arguments that only we read back. */
	JSON_RAW_BYTES = 1 << 2,
};

/* Skips a BOM. Refuses NUL in strings, duplicate keys and input past the limits. `name` starts each error. */
bool json_parse(oci_allocator alloc, const char *name, const char *text, size_t length, unsigned flags,
		struct json **root, struct oci_error *error);

/* Valid JSON whatever the strings hold (bytes that are not UTF-8 become U+FFFD), ending in one newline. */
char *json_print(oci_allocator alloc, const struct json *root, unsigned flags);

/* The same text, handed to `sink` piece by piece, so that it is never in memory as a whole. */
typedef void (*json_sink)(void *context, const char *bytes, size_t length);
void json_stream(const struct json *root, unsigned flags, json_sink sink, void *context);

/* NULL if `object` is NULL, is not an object, or lacks the key. */
struct json *json_member(const struct json *object, const char *key);

/* NULL unless `node` is a string. */
const char *json_text(const struct json *node);

/* Appends `child`, with `key` for an object and NULL for an array, and returns it. */
struct json *json_append(struct json *parent, const char *key, struct json *child);
