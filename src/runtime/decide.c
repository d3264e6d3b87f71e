#include "runtime/decide.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "base/list.h"
#include "base/text.h"
#include "host/own_places.h"
#include "host/secret_sources.h"
#include "linux/seccomp/filter.h"
#include "policy/config/validate.h"

static int locate_rootfs(struct inspection *inspection, struct error *err)
{
	const char *path = path_absolute(inspection->bundle, inspection->config->root.path ?: "");

	inspection->rootfs = path_real(path);
	return inspection->rootfs ? 0 : fail_errno(err, "cannot use %s as the root filesystem", path);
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

static int locate_cgroup(const struct decision_request *request, struct inspection *inspection,
			 struct cgroup *cgroup, struct facts *facts, struct error *err)
{
	const struct oci_config *config = request->config;
	struct cgroup_request wanted = {
		.choice = request->cgroup_choice,
		.path = config->linux_.cgroups_path,
		.id = request->id,
		.bare_name = !inspection->profile->hardened,
	};
	struct cgroup_abilities abilities = { .pids = true, .memory = true, .swap = true, .cpu = true };
	struct cgroup_abilities found;

	/* Only root can run a config with no user namespace, so this caller's cgroups say nothing of it. */
	if (request->explain_only && geteuid() != 0 && !config_namespace(config, NAMESPACE_USER) &&
	    request->cgroup_choice != CGROUP_CHOOSE_DISABLED) {
		if (inspection->profile->hardened)
			LIST_APPEND(
				inspection->unseen,
				"assumed that root runs this config, with cgroups that enforce every limit");
	} else if (cgroup_locate(wanted, cgroup, &found, err) < 0) {
		TRY(inspection_tolerate(inspection, err));
	} else {
		abilities = found;
	}
	facts->limits_pids = abilities.pids;
	facts->limits_memory = abilities.memory;
	facts->limits_swap = abilities.swap;
	facts->limits_cpu = abilities.cpu;
	facts->counts_sockets_apart = abilities.sockets;
	facts->inherits_listener = inspection->profile->hardened && filter_listener_is_inherited();
	return 0;
}

static int choose_placeholders(const struct settings *settings, struct facts *facts, struct error *err)
{
	const struct secrets_policy *peers = &facts->namespaces[NAMESPACE_NETWORK].peer_secrets;
	const struct layout *layout = facts->caller.layout;

	facts->secrets.authority = peers->authority;
	return secrets_name(settings->secrets, layout ? layout->secrets : peers->list, &facts->secrets.list,
			    err);
}

static int decide(const struct decision_request *request, struct decision *decision, struct error *err)
{
	const struct oci_config *config = request->config;
	struct profile *profile = arena_copy(request->profile, sizeof(*profile));
	struct facts facts = { .caller = request->caller, .id = request->explain_only ? NULL : request->id };
	struct inspection inspection = {
		.config = config,
		.profile = profile,
		.state_root = request->state_root,
		.bundle = request->bundle,
		.secrets = request->caller.layout ? request->caller.layout->secrets : (secret_list){ 0 },
		.users = &decision->users,
		.explain_only = request->explain_only,
	};
	struct policy *policy = &decision->policy;
	struct error refusal;

	TRY(config_validate(config, err));
	TRY(profile_annotate(profile, config->annotations, err));
	if (locate_rootfs(&inspection, err) < 0)
		TRY(inspection_tolerate(&inspection, err));
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT; index++) {
		const char *path = joined_path(config, index);

		if (path && open_namespace(&namespace_types[index], path, &decision->joined[index], err) < 0)
			TRY(inspection_tolerate(&inspection, err));
	}
	TRY(locate_cgroup(request, &inspection, &decision->cgroup, &facts, err));
	if (profile->hardened) {
		TRY(peers_inspect(&inspection, decision, &facts, err));
		TRY(inspect_host(&inspection, &facts, err));
		TRY(choose_placeholders(&profile->settings, &facts, err));
	}
	decision->rootfs = inspection.rootfs;
	decision->sources = facts.sources;

	profile_rewrite(profile, config, &facts, policy);
	FOR_EACH (text, inspection.unseen)
		LIST_APPEND(policy->changes, (struct change){ .kind = CHANGE_NOTE, .text = *text });
	/* A refusal names the same fault better than the check below, and gives its remedy. */
	if (policy_check(policy, &refusal) < 0)
		return 0;
	TRY(config_validate_isolation(&policy->config, policy->private_network, err));
	return request->explain_only ? 0 : own_places_make(policy, facts.sources, err);
}

int policy_decide(const struct decision_request *request, struct decision *decision, struct error *err)
{
	*decision = (struct decision){ .joined[0 ... NAMESPACE_COUNT - 1] = -1, .users = HELD_USERS_INIT };

	int result = decide(request, decision, err);

	/* The profile may have put a new namespace in the place of a joined one. */
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT; index++)
		if (result < 0 || !joined_path(&decision->policy.config, index))
			fd_close(&decision->joined[index]);
	if (result < 0 || !decision->policy.private_users || request->explain_only)
		held_users_close(&decision->users);
	return result;
}
