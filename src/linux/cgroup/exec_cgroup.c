/* Which cgroup a process from `exec` joins. */
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/cgroup/cgroup.h"
#include "linux/cgroup/hierarchy.h"
#include "linux/cgroup/permission.h"
#include "linux/cgroup/scope.h"
#include "sys/file.h"

static int descend(const struct cgroup *cgroup, const char *choice, struct cgroup *target, struct error *err)
{
	const char *colon = strchr(choice, ':'), *sub_path = colon ? colon + 1 : choice;
	oci_strings controllers =
		strings_split(text_copy_part(choice, colon ? (size_t)(colon - choice) : 0), ",");

	if (strings_contain(strings_split(sub_path, "/"), ".."))
		return fail(err, EINVAL, "bad sub cgroup path \"%s\": it may not hold \"..\"", sub_path);
	FOR_EACH (controller, controllers)
		if (!cgroup_v1_directory(cgroup, *controller))
			return fail(err, EINVAL, "unknown controller %s in --cgroup%s", *controller,
				    cgroup_unified_directory(cgroup) ? ": cgroup v2 takes a bare path" : "");
	for (size_t i = 0; i < cgroup->directories.count; i++) {
		const struct cgroup_directory *directory = &cgroup->directories.items[i];
		bool chosen = controllers.count == 0;

		FOR_EACH (controller, controllers)
			chosen |= directory_has(directory, *controller);
		if (chosen)
			target->directories.items[i].path =
				path_clean(text_format("%s/%s", directory->path, sub_path));
	}
	return 0;
}

/* A v2 cgroup that enables controllers for its children cannot hold processes itself: that is -EBUSY. */
static int check_open_to_processes(const char *path)
{
	const char *handed_down = control_read(path, "cgroup.subtree_control");

	return !handed_down ? negative_errno() : *handed_down ? -EBUSY : 0;
}

static int follow_init(pid_t init, struct cgroup_directory *directory, struct error *err)
{
	directory_set current;

	TRY(hierarchies_find(init, &current, err));
	/*
	 * hierarchies_find gives the top of the mount for a cgroup that we cannot see. Never join that one:
	 * it has none of the container's limits.
	 */
	if (current.count == 0 || !directory_is_v2(current.items) ||
	    text_equal(current.items->path, current.items->mount))
		return fail(err, ESRCH, "cannot find the cgroup of the container's init");
	directory->path = current.items->path;
	return 0;
}

/*
 * On v2, moving a process needs write access to the common ancestor of both cgroups. A login session is
 * outside the subtree of the user's systemd, so the caller first has systemd move it inside.
 */
static int come_within_reach(const struct cgroup *cgroup, const struct cgroup_directory *target,
			     struct error *err)
{
	directory_set own;

	TRY(hierarchies_find(0, &own, err));
	return own.count == 1 && permission_to_enter(own.items, target) < 0 ? scope_adopt_caller(cgroup, err)
									    : 0;
}

int cgroup_for_exec(const struct cgroup *cgroup, oci_strings sub_paths, pid_t init, struct cgroup *target,
		    int *clone_fd, struct error *err)
{
	*target = *cgroup;
	*clone_fd = -1;
	LIST_UNSHARE(target->directories);
	if (cgroup->directories.count == 0 && sub_paths.count > 0)
		return fail(err, ENOTSUP, "--cgroup needs a container that has a cgroup");
	FOR_EACH (choice, sub_paths)
		TRY(descend(cgroup, *choice, target, err));
	FOR_EACH (directory, target->directories) {
		if (!directory_is_v2(directory))
			continue;

		int result = check_open_to_processes(directory->path);

		if (result < 0 && sub_paths.count > 0)
			return fail_code(err, result, "error adding pid of the new process to cgroups: %s",
					 directory->path);
		if (result < 0)
			TRY(follow_init(init, directory, err));
		if (cgroup->user_manager)
			TRY(come_within_reach(cgroup, directory, err));
		*clone_fd = open(directory->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (*clone_fd < 0)
			return fail_errno(err, "cannot open the cgroup %s", directory->path);
	}
	return 0;
}
