#include "linux/cgroup/permission.h"

#include "base/text.h"
#include "linux/cgroup/controllers.h"
#include "linux/cgroup/hierarchy.h"
#include "sys/file.h"

static int writable(const char *path)
{
	return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0 ? negative_errno() : 0;
}

/* On v2, moving a process needs write access to cgroup.procs in the common ancestor of both cgroups. */
int permission_to_enter(const struct cgroup_directory *own, const struct cgroup_directory *target)
{
	const char *common = own->path;

	if (!directory_is_v2(target))
		return 0;
	while (!path_within(target->path, common))
		common = path_parent(common);
	return writable(text_format("%s/cgroup.procs", common));
}

int permission_to_make(const struct cgroup_directory *own, const struct cgroup_directory *target)
{
	int result;

	/* Another container's teardown can remove the parent after we find it and before we check it. */
	for (int attempts = 0; attempts < 100; attempts++)
		if ((result = writable(nearest_existing(target))) != -ENOENT)
			break;
	return result ?: permission_to_enter(own, target);
}
