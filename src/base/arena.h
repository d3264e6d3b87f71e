/*
 * Commands are short-lived, so memory is taken from one arena and not freed piece by piece. Running out of
 * memory ends the process. That is safe because whatever was created by then is recorded in the container's
 * state, so `delete` can remove it.
 */
#pragma once

#include <stddef.h>

void *arena_alloc(size_t size) __attribute__((malloc, returns_nonnull));
void *arena_array(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *arena_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));

#define NEW(type) ((type *)arena_alloc(sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)arena_array((count), sizeof(type)))

/* For loops that run long: releasing a mark frees everything allocated since. */
struct arena_block;
struct arena_block *arena_mark(void);
void arena_release(struct arena_block *mark);
