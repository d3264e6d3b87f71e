/* Mounts a new filesystem, such as a tmpfs or proc. Bind mounts are in bind.c. */
#include "linux/rootfs/rootfs_steps.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/syscalls.h"
#include "sys/task.h"

/* The longest value that fsconfig takes. */
#define PARAMETER_MAX 255

static bool is_type(const struct mount_plan *mount, const char *type)
{
	return text_equal(mount->spec->type, type);
}

static bool is_dev(const struct mount_plan *mount)
{
	return is_type(mount, "tmpfs") && text_equal(mount->destination, "/dev");
}

/* A read-only tmpfs still has to get its files and mount points, so rootfs_seal makes it read-only later. */
static bool starts_writable(const struct mount_plan *mount)
{
	return is_type(mount, "tmpfs");
}

/* The kernel reads an id as the mounter's, and we are still the host's root. */
static const char *with_host_id(const struct private_ids *ids, const char *parameter)
{
	uint32_t id;

	return ids->first && mount_parameter_id(parameter, &id)
		       ? text_format("%.4s%u", parameter, id_on_host(ids, id))
		       : parameter;
}

static oci_strings parameters_for(const struct rootfs *rootfs, const struct mount_plan *mount)
{
	oci_strings parameters = { 0 };

	/* A tmpfs takes the mode of the directory that it covers, unless an option says otherwise. */
	if (is_type(mount, "tmpfs") && !is_dev(mount)) {
		_cleanup_close_ int covered =
			root_resolve(&rootfs->root, mount->spec->destination, O_DIRECTORY);
		struct stat status;

		if (covered >= 0 && fstat(covered, &status) == 0)
			LIST_APPEND(parameters, text_format("mode=%o", status.st_mode & ALLPERMS));
	}
	if ((mount->options.top.set & MOUNT_ATTR_RDONLY) && !starts_writable(mount))
		LIST_APPEND(parameters, "ro");
	FOR_EACH (parameter, mount->options.filesystem)
		LIST_APPEND(parameters, with_host_id(&rootfs->plan->ids, *parameter));
	if (is_type(mount, "proc") || is_type(mount, "sysfs") || is_type(mount, "mqueue"))
		return parameters;
	return mount_with_label(rootfs, parameters);
}

static bool has_long_value(oci_strings parameters)
{
	FOR_EACH (parameter, parameters)
		if (strlen(*parameter) > PARAMETER_MAX)
			return true;
	return false;
}

/*
 * Falls back to mount(2) for a value that is too long for fsconfig, such as an overlay's list of layers. It
 * mounts on "." after fchdir, so the target's path is not resolved again.
 */
static int mount_long(const struct rootfs *rootfs, const struct mount_plan *mount, oci_strings parameters,
		      int target, int *tree, struct error *err)
{
	if (fchdir(target) < 0 ||
	    sys_mount(mount->source, ".", mount->spec->type, 0, strings_join(parameters, ",")) < 0)
		return fail_errno(err, "%s", mount->spec->type);
	*tree = root_resolve(&rootfs->root, mount->spec->destination, O_DIRECTORY);

	int result = *tree < 0 ? *tree : mount_change(*tree, mount->options.top, false);

	return result < 0 ? fail_code(err, result, "cannot apply its options") : 0;
}

static int make_tree(const struct rootfs *rootfs, const struct mount_plan *mount, oci_strings parameters,
		     int *tree, struct error *err)
{
	uint64_t attributes = mount->options.top.set & ~(starts_writable(mount) ? MOUNT_ATTR_RDONLY : 0UL);
	const char *label = rootfs->plan->label;
	int result = mount_new(mount->spec->type, mount->source, parameters, attributes, tree, err);

	/* Mounting sysfs needs CAP_SYS_ADMIN over the network namespace. Without it, bind the host's. */
	if (result == -EPERM && is_type(mount, "sysfs") && rootfs->plan->in_user_namespace)
		return bind_host_directory("/sys", mount, tree, err);
	if (result == -EPERM && is_type(mount, "proc") && rootfs->plan->in_user_namespace)
		return fail(err, EPERM,
			    "%s; the kernel refuses it where parts of /proc are masked, as in an ordinary "
			    "container; " NESTING_REMEDY,
			    text_copy(err->message));
	TRY(result);
	if (is_type(mount, "mqueue") && !text_empty(label) &&
	    (fchdir(*tree) < 0 || setxattr(".", "security.selinux", label, strlen(label), 0) < 0))
		return fail_errno(err, "cannot label it");
	return 0;
}

static int keep_hold(int tree, int *kept, struct error *err)
{
	*kept = fcntl(tree, F_DUPFD_CLOEXEC, 3);
	return *kept < 0 ? fail_errno(err, "cannot keep hold of it") : 0;
}

int filesystem_mount(struct rootfs *rootfs, const struct mount_plan *mount, int *tree, struct error *err)
{
	oci_strings parameters = parameters_for(rootfs, mount);
	struct mount_attributes late = mount->options.tree;
	_cleanup_close_ int target = -1;

	TRY(mount_open_target(rootfs, mount->spec->destination, mount->spec->type, S_IFDIR, &target, err));
	if (has_long_value(parameters)) {
		TRY(mount_long(rootfs, mount, parameters, target, tree, err));
	} else {
		TRY(make_tree(rootfs, mount, parameters, tree, err));

		int copied = mount->options.copy_up ? directory_copy(target, *tree, true) : 0;

		if (copied < 0)
			return fail_code(err, copied, "tmpcopyup");
		TRY(mount_attach(*tree, target, err));
	}

	if (is_dev(mount)) {
		fd_close(&rootfs->dev);
		TRY(keep_hold(*tree, &rootfs->dev, err));
	}
	if (starts_writable(mount) && mount_options_readonly(&mount->options)) {
		int kept;

		late.set &= ~(uint64_t)MOUNT_ATTR_RDONLY;
		TRY(keep_hold(*tree, &kept, err));
		LIST_APPEND(rootfs->readonly_at_last, kept);
	}

	int result = mount_change(*tree, late, true);

	return result < 0 ? fail_code(err, result, "cannot apply its options") : 0;
}
