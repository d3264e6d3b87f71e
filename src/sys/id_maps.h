/* The uid and gid maps of user namespaces. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "libocispec/oci.h"

/* From outside, for a process that has just made a user namespace. */
_must_check_ int id_maps_write(pid_t pid, oci_id_mappings uids, oci_id_mappings gids, struct error *err);
/* A user namespace with no process in it, for an id-mapped mount. */
_must_check_ int user_namespace_make(oci_id_mappings uids, oci_id_mappings gids, int *fd, struct error *err);
/*
 * The same for the real root, with uids and gids mapped alike. On the host, every process of `owner` has all
 * capabilities over the namespace.
 */
_must_check_ int user_namespace_make_as_root(oci_id_mappings mappings, uid_t owner, int *fd,
					     struct error *err);
/* Opens the child of our own that is `inner` or leads to it. Returns the descriptor or a negative errno. */
_must_check_ int user_namespace_outermost(int inner);
