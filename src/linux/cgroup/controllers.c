#include "linux/cgroup/controllers.h"

#include "base/list.h"
#include "base/text.h"
#include "linux/cgroup/hierarchy.h"
#include "sys/file.h"

const char *nearest_existing(const struct cgroup_directory *directory)
{
	const char *path = directory->path;

	while (!text_equal(path, directory->mount) && access(path, F_OK) < 0)
		path = path_parent(path);
	return path;
}

/*
 * Whether we may enable controllers for the children of `path`. On v2 only the root cgroup, which has no
 * cgroup.type file, may have both processes and children with controllers. In any other cgroup with processes
 * the kernel would accept pids or cpu, switch to threaded mode, and leave every child unusable.
 */
static bool can_enable(const char *path)
{
	if (faccessat(AT_FDCWD, text_format("%s/cgroup.subtree_control", path), W_OK, AT_EACCESS) < 0)
		return false;
	return !control_read(path, "cgroup.type") || text_empty(control_read(path, "cgroup.procs"));
}

/*
 * Returns which of `all` the children of `path` can have. With `act`, it also enables the missing ones in
 * cgroup.subtree_control, from the top down.
 */
static const char *hand_down(const char *mount, const char *path, const char *all, bool act)
{
	const char *enabled = control_read(path, "cgroup.subtree_control") ?: "";

	if (text_equal(enabled, all) || !can_enable(path))
		return enabled;

	const char *offered = text_equal(path, mount) ? all : hand_down(mount, path_parent(path), all, act);
	oci_strings names = strings_split(offered, " ");

	if (!act)
		return offered;
	/* One write for each, since the kernel may refuse some: cpu, while a real-time process runs. */
	FOR_EACH (name, names)
		if (!words_contain(enabled, *name) &&
		    control_write(path, "cgroup.subtree_control", text_format("+%s", *name)) == 0)
			enabled = text_format("%s %s", enabled, *name);
	return enabled;
}

static const char *all_controllers(const struct cgroup_directory *directory)
{
	return control_read(directory->mount, "cgroup.controllers") ?: "";
}

const char *controllers_obtainable(const struct cgroup_directory *directory)
{
	struct cgroup_directory parent = { .controllers = "",
					   .mount = directory->mount,
					   .path = path_parent(directory->path) };
	const char *base = nearest_existing(&parent);
	const char *found = hand_down(parent.mount, base, all_controllers(directory), false);

	/* Another container's teardown may have removed `base` while we read it. If so, start again. */
	return !*found && access(base, F_OK) < 0 && !text_equal(base, parent.mount)
		       ? controllers_obtainable(directory)
		       : found;
}

void controllers_enable(const struct cgroup_directory *directory)
{
	hand_down(directory->mount, path_parent(directory->path), all_controllers(directory), true);
}

static int inherit(const char *mount, const char *path, const char *file, const char **value)
{
	*value = control_read(path, file);
	if (!*value)
		return negative_errno();
	if (**value || text_equal(path, mount))
		return 0;
	TRY(inherit(mount, path_parent(path), file, value));
	return control_write(path, file, *value);
}

int cpuset_inherit(const struct cgroup_directory *directory, struct error *err)
{
	static const char *const files[] = { "cpuset.cpus", "cpuset.mems" };
	const char *value;

	FOR_EACH_IN_ARRAY (file, files) {
		int result = inherit(directory->mount, directory->path, *file, &value);

		if (result < 0)
			return fail_code(err, result, "cannot give %s its parent's %s", directory->path,
					 *file);
	}
	return 0;
}
