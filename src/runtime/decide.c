#include "runtime/decide.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "base/list.h"
#include "base/text.h"
#include "host/inspect.h"
#include "policy/config/validate.h"

static void add_change(struct resolved *resolved, enum change_kind kind, const char *text)
{
	LIST_APPEND(resolved->rewritten.changes, (struct change){ kind, NULL, text });
}

int resolve_tolerate(const struct resolve_request *request, struct resolved *resolved, struct error *err)
{
	if (!request->explain_only)
		return error_result(err);
	add_change(resolved, CHANGE_NOTE, text_copy(err->message));
	return 0;
}

static int locate_rootfs(const struct resolve_request *request, struct resolved *resolved, struct error *err)
{
	const char *path = path_absolute(request->bundle, request->config->root.path ?: "");

	resolved->rootfs = path_real(path);
	return resolved->rootfs ? 0 : fail_errno(err, "cannot use %s as the root filesystem", path);
}

/* The path is not opened for reading until it is known to be a namespace, and not a FIFO or a device. */
static int open_namespace(const struct namespace_type *type, const char *path, int *namespace,
			  struct error *err)
{
	_cleanup_close_ int handle = open(path, O_PATH | O_CLOEXEC);
	struct statfs filesystem;

	if (handle < 0 || fstatfs(handle, &filesystem) < 0)
		return fail_errno(err, "cannot open the %s namespace %s", type->name, path);
	if (filesystem.f_type != NSFS_MAGIC)
		return fail(err, EINVAL, "cannot join %s: it is not a namespace", path);

	_cleanup_close_ int fd = open(text_format("/proc/self/fd/%d", handle), O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return fail_errno(err, "cannot open the %s namespace %s", type->name, path);
	if (ioctl(fd, NS_GET_NSTYPE) != type->flag)
		return fail(err, EINVAL, "cannot join %s: it is not a %s namespace", path, type->name);
	*namespace = fd_take(&fd);
	return 0;
}

static const char *joined_path(const struct oci_config *config, enum namespace_index index)
{
	const struct oci_namespace *namespace = config_namespace(config, index);

	return namespace && !text_empty(namespace->path) ? namespace->path : NULL;
}

static int locate_cgroup(const struct resolve_request *request, struct resolved *resolved,
			 struct facts *facts, struct error *err)
{
	const struct oci_config *config = request->config;
	struct cgroup_request wanted = { request->cgroup_choice, config->linux_.cgroups_path, request->id,
					 .bare_name = !resolved->profile.hardened };
	struct cgroup_abilities abilities = { .pids = true, .memory = true, .swap = true, .cpu = true };
	struct cgroup_abilities found;

	/*
	 * Only root can run a config without a user namespace, so this caller's
	 * cgroups say nothing about it.
	 */
	if (request->explain_only && geteuid() != 0 && !config_namespace(config, NAMESPACE_USER) &&
	    request->cgroup_choice != CGROUP_CHOOSE_DISABLED) {
		if (resolved->profile.hardened)
			add_change(
				resolved, CHANGE_NOTE,
				"assumed that root runs this config, with cgroups that enforce every limit");
	} else if (cgroup_locate(wanted, &resolved->cgroup, &found, err) < 0) {
		TRY(resolve_tolerate(request, resolved, err));
	} else {
		abilities = found;
	}
	facts->id = request->explain_only ? NULL : request->id;

	facts->limits_pids = abilities.pids;
	facts->limits_memory = abilities.memory;
	facts->limits_swap = abilities.swap;
	facts->limits_cpu = abilities.cpu;
	return 0;
}

static int resolve_into(const struct resolve_request *request, struct resolved *resolved, struct error *err)
{
	const struct oci_config *config = request->config;
	struct facts facts = { 0 };

	TRY(config_validate(config, err));
	TRY(profile_annotate(&resolved->profile, config->annotations, err));
	if (locate_rootfs(request, resolved, err) < 0)
		TRY(resolve_tolerate(request, resolved, err));
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT; index++) {
		const char *path = joined_path(config, index);

		if (path && open_namespace(&namespace_types[index], path, &resolved->joined[index], err) < 0)
			TRY(resolve_tolerate(request, resolved, err));
	}
	TRY(locate_cgroup(request, resolved, &facts, err));
	if (resolved->profile.hardened)
		TRY(inspect_host(request, resolved, &facts, err));

	change_list notes = resolved->rewritten.changes;

	profile_rewrite(&resolved->profile, config, &facts, &resolved->rewritten);
	FOR_EACH (note, notes)
		LIST_APPEND(resolved->rewritten.changes, *note);
	if (resolved->profile.hardened && request->no_pivot)
		add_change(resolved, CHANGE_REFUSAL,
			   "--no-pivot: the host's mounts would stay beneath the root; no setting allows "
			   "that, only the unhardened runtime agentbox-oci");
	/* A refusal names the same fault better, with its remedy. */
	FOR_EACH (change, resolved->rewritten.changes)
		if (change->kind == CHANGE_REFUSAL)
			return 0;
	return config_validate_isolation(&resolved->rewritten.config,
					 resolved->rewritten.policy.private_network, err);
}

int resolve(const struct resolve_request *request, struct resolved *resolved, struct error *err)
{
	struct resolved result = { .profile = *request->profile };

	FOR_EACH_IN_ARRAY (fd, result.joined)
		*fd = -1;

	int status = resolve_into(request, &result, err);

	/* The profile may have put a new namespace in the place of a joined one. */
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT; index++)
		if (status < 0 || !joined_path(&result.rewritten.config, index))
			fd_close(&result.joined[index]);
	TRY(status);
	*resolved = result;
	return 0;
}
