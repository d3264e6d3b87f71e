/* What a mount of type "cgroup" shows: the container's own cgroup, in the host's layout. */
#include "linux/rootfs/rootfs_steps.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/syscalls.h"

#define HOST_CGROUPS "/sys/fs/cgroup"

static int make_unified(const struct rootfs_plan *plan, const struct mount_plan *mount, int *tree,
			struct error *err)
{
	int result = mount_new("cgroup2", mount->source, mount->options.filesystem,
			       mount->options.top.set | mount->options.tree.set, tree, err);

	if (result != -EPERM && result != -EBUSY)
		return result;

	/* Mounting cgroup2 needs CAP_SYS_ADMIN over the cgroup namespace. Without it, bind the host's. */
	bool own_only = plan->has_cgroup_namespace && plan->cgroup->directories.count > 0;

	return bind_host_directory(own_only ? plan->cgroup->directories.items[0].path : HOST_CGROUPS, mount,
				   tree, err);
}

static int add_hierarchy(const struct cgroup_directory *directory, const struct mount_plan *mount, int top,
			 struct error *err)
{
	const char *name = strrchr(directory->mount, '/') + 1;
	oci_strings aliases = strings_split(name, ",");
	_cleanup_close_ int place = mkdirat(top, name, 0755) < 0 ? -1 : openat(top, name, O_PATH | O_CLOEXEC);
	_cleanup_close_ int tree = -1;

	if (place < 0)
		return fail_errno(err, "%s", name);
	TRY(bind_host_directory(directory->path, mount, &tree, err));

	TRY(mount_attach(tree, place, err));
	FOR_EACH (alias, aliases)
		if (aliases.count > 1 && symlinkat(name, top, *alias) < 0)
			return fail_errno(err, "%s", *alias);
	return 0;
}

int cgroup_view_mount(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
		      struct error *err)
{
	const struct rootfs_plan *plan = rootfs->plan;
	oci_strings parameters = STRINGS("mode=755");
	_cleanup_close_ int target = -1;
	struct statfs host;

	if (statfs(HOST_CGROUPS, &host) < 0)
		return fail_errno(err, "cannot examine " HOST_CGROUPS);
	TRY(mount_open_target(rootfs, mount->spec->destination, "cgroup", S_IFDIR, &target, err));
	if (host.f_type == CGROUP2_SUPER_MAGIC) {
		TRY(make_unified(plan, mount, tree, err));
		return mount_attach(*tree, target, err);
	}

	TRY(mount_new("tmpfs", "tmpfs", mount_with_label(rootfs, parameters), ATTRIBUTES_INERT, tree, err));
	TRY(mount_attach(*tree, target, err));
	FOR_EACH (directory, plan->cgroup->directories)
		if (!text_empty(directory->controllers))
			TRY(add_hierarchy(directory, mount, *tree, err));

	struct mount_attributes readonly = { .set = mount_options_readonly(&mount->options)
							    ? MOUNT_ATTR_RDONLY
							    : 0 };
	int result = mount_change(*tree, readonly, false);

	/* With a cgroup namespace these binds replace new mounts, so they must not propagate like binds. */
	if (result == 0 && plan->has_cgroup_namespace)
		result = mount_propagate(*tree, MS_PRIVATE | MS_REC);
	return result < 0 ? fail_code(err, result, "cannot apply its options") : 0;
}
