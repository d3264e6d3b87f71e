/*
 * The only way to procfs for code that enters a container: one handle, taken on the host, that no image or
 * mount can cover. Paths are relative to /proc. Functions return a descriptor, 0 or a negative errno.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Before cloning a process that will enter a container. Without it, the first use takes the host's /proc. */
_must_check_ int procfs_make_private(struct error *err);
/* For good: later calls fail rather than trust whatever /proc has become. */
void procfs_close(void);
/* For a process that stays on the host and closes its descriptors. */
void procfs_forget(void);

/* Crosses no mount and no magic link. */
_must_check_ int procfs_open(const char *path, int flags);
/* For a path that ends in a magic link, such as self/ns/net. */
_must_check_ int procfs_follow(const char *directory, const char *link, int flags);
_must_check_ int procfs_reopen(int fd, int flags);

_must_check_ int procfs_read(const char *path, char **text);
_must_check_ int procfs_write(const char *path, const char *text);

/*
 * Changes directory so that a bare descriptor number is a path, for
 * kernel interfaces that only take paths.
 */
_must_check_ int procfs_enter_fd_directory(void);
