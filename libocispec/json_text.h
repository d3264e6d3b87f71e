/* Text helpers that the JSON parser, decoder and printer share. */
#pragma once

#include "libocispec/types.h"

/* One step of a JSON path: a member if `key` is set, else an item. The root has no steps. */
struct json_path {
	const struct json_path *parent;
	const char *key;
	size_t index;
};

/* Writes "name: path: message" and returns false. */
bool json_fail(struct oci_error *error, const char *name, const struct json_path *path, const char *format,
	       ...) __attribute__((format(printf, 4, 5)));

/* A user's text for use in a message: shortened, and with each control character replaced by "?". */
struct json_excerpt {
	char text[68];
};
struct json_excerpt json_excerpt(const char *text);

/* The size of the character that starts `text`, or 0 if it is not well-formed UTF-8. */
size_t utf8_character_size(const char *text, size_t length);
