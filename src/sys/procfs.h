/*
 * Code that enters a container reaches procfs only through here. One descriptor for /proc is opened on the
 * host, so no image or mount can substitute its files. Paths are relative to /proc. Functions return a
 * descriptor, 0 or a negative errno.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "libocispec/types.h"

/*
 * Mounts a detached procfs for the functions below. Call it before cloning a process that will enter a
 * container. Without it, the first use opens the host's /proc.
 */
_must_check_ int procfs_make_private(struct error *err);
/* Goes by this mount of procfs from now on, and so by the pids of its namespace. */
void procfs_adopt(int procfs);
/* Closes the descriptor for good: later calls fail rather than trust whatever is now mounted at /proc. */
void procfs_close(void);
/* Closes the descriptor, so the next use reopens /proc. Only for a process that stays on the host. */
void procfs_forget(void);

/* Opens a file without crossing a mount or following a magic link. */
_must_check_ int procfs_open(const char *path, int flags);
/* For a path that ends in a magic link, such as self/ns/net. */
_must_check_ int procfs_follow(const char *directory, const char *link, int flags);
_must_check_ int procfs_reopen(int fd, int flags);

_must_check_ int procfs_read(const char *path, char **text);
/* The fields of PROCESS/stat, at their numbers in proc_pid_stat(5). Only those after the name are of use. */
_must_check_ int procfs_read_stat(const char *process, oci_strings *fields);
_must_check_ int procfs_write(const char *path, const char *text);

/*
 * Changes directory to /proc/self/fd, where a descriptor's number is a relative path. This is for kernel
 * interfaces that take only paths, such as overlayfs's lowerdir.
 */
_must_check_ int procfs_enter_fd_directory(void);
