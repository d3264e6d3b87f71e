/*
 * A tree that someone else controls, and that may change at any moment. Paths resolve as if the tree
 * were the root, and never through magic links. Functions return a descriptor or a negative errno.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct root {
	int fd;
};

#define ROOT_INIT ((struct root){ .fd = -1 })

_must_check_ int root_open(const char *host_path, struct root *root, struct error *err);
void root_close(struct root *root);

/* An O_PATH descriptor. `flags` may hold O_DIRECTORY and O_NOFOLLOW. */
_must_check_ int root_resolve(const struct root *root, const char *path, int flags);
/* As root_resolve, but a link anywhere in the path is -ELOOP. */
_must_check_ int root_resolve_without_links(const struct root *root, const char *path, int flags);

/* As root_resolve, making what is missing, through dangling links too. `type` is S_IFDIR or S_IFREG. */
_must_check_ int root_make(const struct root *root, const char *path, mode_t type);

/* The text of a regular file of at most `limit` bytes; anything else is never opened. Returns 0. */
_must_check_ int root_read(const struct root *root, const char *path, size_t limit, char **text);
