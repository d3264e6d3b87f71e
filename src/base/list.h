/* Operations on OCI_LIST, in the arena. */
#pragma once

#include "base/arena.h"
#include "base/macro.h"
#include "libocispec/types.h"

#define FOR_EACH(item, list)                                                                             \
	for (__typeof__(&*(list).items) item = (list).items; item && item < (list).items + (list).count; \
	     item++)

#define LIST_APPEND(list, ...)                                                                               \
	do {                                                                                                 \
		(list).items =                                                                               \
			list_make_room((list).items, (list).count, &(list).capacity, sizeof(*(list).items)); \
		(list).items[(list).count] = (__VA_ARGS__);                                                  \
		(list).count++;                                                                              \
	} while (0)

/* Gives a list that was copied by assignment its own items, so that they can be changed. */
#define LIST_UNSHARE(list)                                                                             \
	do {                                                                                           \
		if ((list).items)                                                                      \
			(list).items = arena_copy((list).items, (list).count * sizeof(*(list).items)); \
		(list).capacity = 0;                                                                   \
	} while (0)

/* A list of literals that lives as long as the enclosing block. */
#define STRINGS(...)                                                                  \
	{                                                                             \
		.items = (const char *[]){ __VA_ARGS__ },                             \
		.count = ARRAY_SIZE(((const char *[]){ __VA_ARGS__ })), .capacity = 0 \
	}

void *list_make_room(void *items, size_t count, size_t *capacity, size_t item_size)
	__attribute__((returns_nonnull));

bool strings_contain(oci_strings list, const char *text);
const char *strings_join(oci_strings list, const char *separator);
/* Empty parts are dropped. */
oci_strings strings_split(const char *text, const char *separators);
/* NULL-terminated, for execve. */
char **strings_to_vector(oci_strings list);

/* Of the first that is equal, or the count if none is. */
size_t ids_index(oci_ids list, uint32_t id);

const char *pairs_get(oci_pairs pairs, const char *key);

/* For lists of NAME=VALUE. The last entry for a name counts. */
const char *env_get(oci_strings env, const char *name);
oci_strings env_with(oci_strings env, const char *name, const char *value);
