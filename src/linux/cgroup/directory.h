/*
 * Makes and removes a container's directory in one cgroup hierarchy. Two configs can name the same path, so
 * each directory carries its container's tag in an extended attribute, and only that container's commands
 * touch the processes in it.
 */
#pragma once

#include "base/error.h"
#include "policy/config/cgroup_location.h"

enum ownership {
	DIRECTORY_MISSING,
	DIRECTORY_OURS,
	DIRECTORY_UNTAGGED,
	DIRECTORY_ANOTHERS,
};

/* `fd` is open unless the directory is missing. Returns an enum ownership, or a negative errno. */
_must_check_ int directory_open(const struct cgroup *cgroup, const struct cgroup_directory *directory,
				int *fd, struct error *err);
/* Sets the tag. Fails with a negative errno: -EEXIST if there is a tag already and `replace` is false. */
_must_check_ int directory_tag(const struct cgroup *cgroup, int fd, bool replace);

/* Succeeds if the directory is missing, or is neither frozen nor holding processes. */
_must_check_ int directory_check_unused(const struct cgroup_directory *directory, struct error *err);

/* Makes or takes over the directory. `lock` holds a flock, which reserves it while it is still empty. */
_must_check_ int directory_claim(const struct cgroup *cgroup, const struct cgroup_directory *directory,
				 int *lock, struct error *err);

/* Removes it and the cgroups below it. Fails with a negative errno: -EBUSY while there are processes. */
_must_check_ int directory_remove(const struct cgroup_directory *directory, int fd);
/* Removes the parent directories that agentbox made, once no container is left in them. */
void directory_remove_parents(const struct cgroup_directory *directory);

/* Calls `visit` for each cgroup below `fd`, deepest first, and then for `fd` itself with a NULL name. */
typedef int (*cgroup_visitor)(int parent, const char *name, int fd, void *context);
_must_check_ int subtree_walk(int fd, cgroup_visitor visit, void *context);
/* The sorted pids in the cgroup `fd` and all those below it. Fails with a negative errno. */
_must_check_ int subtree_pids(int fd, oci_ids *pids);
bool pids_contain(oci_ids sorted, uint32_t pid);
