/* A bounds-checked reader of untrusted bytes. Past the end it yields zeros and sets `failed` for good. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
	const uint8_t *at;
	size_t left;
	bool failed;
};

/* The next `length` bytes, as a cursor of their own. */
static inline struct cursor cursor_take(struct cursor *cursor, size_t length)
{
	struct cursor part = { .at = cursor->at, .left = length, .failed = false };

	if (cursor->failed || length > cursor->left)
		return *cursor = (struct cursor){ .at = cursor->at, .left = 0, .failed = true };
	cursor->at += length;
	cursor->left -= length;
	return part;
}

/* Reads a big-endian number of up to four bytes. */
static inline uint32_t cursor_number(struct cursor *cursor, size_t size)
{
	struct cursor part = cursor_take(cursor, size);
	uint32_t value = 0;

	for (size_t i = 0; i < part.left; i++)
		value = value << 8 | part.at[i];
	return value;
}

/* Reads a length of `size` bytes, and then takes that many bytes. */
static inline struct cursor cursor_counted(struct cursor *cursor, size_t size)
{
	return cursor_take(cursor, cursor_number(cursor, size));
}

static inline bool cursor_finished(const struct cursor *cursor)
{
	return !cursor->failed && cursor->left == 0;
}
