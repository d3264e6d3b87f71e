#include "policy/plan.h"

#include "base/list.h"
#include "base/text.h"

bool namespace_is_fresh(const struct namespace_plan *plan, enum namespace_index index)
{
	return plan->fresh & namespace_types[index].flag;
}

bool namespace_is_entered(const struct namespace_plan *plan, enum namespace_index index)
{
	return namespace_is_fresh(plan, index) || plan->joined[index] >= 0;
}

bool plan_pauses_for_hooks(const struct oci_config *config)
{
	return config->hooks.prestart.count > 0 || config->hooks.create_runtime.count > 0 ||
	       config->hooks.create_container.count > 0 || config->linux_.net_devices.count > 0;
}

const struct mount_plan *plan_find_bind(const struct rootfs_plan *plan, const char *destination)
{
	const struct mount_plan *found = NULL;

	FOR_EACH (mount, plan->mounts)
		if (mount->options.bind && text_equal(mount->destination, destination))
			found = mount;
	return found;
}

static void plan_private_network(const struct plan_inputs *inputs, struct plan *plan)
{
	struct namespace_plan *namespaces = &plan->namespaces;

	/*
	 * An engine wires a new namespace through /proc/PID/ns/net, so only that case needs a decoy.
	 * Without one the gateway is in the caller's network, where it must not take every port.
	 */
	plan->has_decoy_network = namespace_is_fresh(namespaces, NAMESPACE_NETWORK) &&
				  (!inputs->starts_at_once || plan_pauses_for_hooks(plan->config) ||
				   inputs->policy->monitor.inbound_any);
	plan->runtime_makes_decoy =
		plan->has_decoy_network && !namespace_is_entered(namespaces, NAMESPACE_USER);
	namespaces->joined[NAMESPACE_NETWORK] = inputs->shared_network;
	if (inputs->shared_network < 0)
		namespaces->fresh |= namespace_types[NAMESPACE_NETWORK].flag;
}

static void plan_namespaces(const struct plan_inputs *inputs, struct plan *plan)
{
	struct namespace_plan *namespaces = &plan->namespaces;

	namespaces->spec = &plan->config->linux_;
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT; index++) {
		const struct oci_namespace *wanted = config_namespace(plan->config, index);

		namespaces->joined[index] = inputs->joined[index];
		if (wanted && text_empty(wanted->path))
			namespaces->fresh |= namespace_types[index].flag;
	}
	if (inputs->policy->private_network)
		plan_private_network(inputs, plan);
	namespaces->runtime_makes_network =
		inputs->policy->private_users && namespace_is_fresh(namespaces, NAMESPACE_NETWORK);
}

/* To runc, a destination may start with the root's path on the host. A profile has judged it as written. */
static const struct oci_mount *relative_to_root(const struct plan_inputs *inputs,
						const struct oci_mount *mount)
{
	const char *rest = text_after(mount->destination, inputs->rootfs);

	if (inputs->policy->hardened || !rest || rest[0] != '/')
		return mount;

	struct oci_mount *moved = NEW(struct oci_mount);

	*moved = *mount;
	moved->destination = rest;
	return moved;
}

static void plan_rootfs(const struct plan_inputs *inputs, struct plan *plan)
{
	const struct oci_config *config = plan->config;

	plan->rootfs = (struct rootfs_plan){
		.path = inputs->rootfs,
		.cwd = config->process.cwd,
		.readonly = config->root.readonly,
		.no_pivot = inputs->policy->no_pivot,
		.shares_mounts = !config_namespace(config, NAMESPACE_MOUNT),
		.in_user_namespace = inputs->in_user_namespace || config_namespace(config, NAMESPACE_USER),
		.has_cgroup_namespace = config_namespace(config, NAMESPACE_CGROUP),
		.user_namespace = inputs->policy->private_users ? inputs->user_namespace : -1,
		.ids = inputs->policy->users.ids,
		.propagation = mount_propagation_flags(config->linux_.rootfs_propagation),
		.label = inputs->has_selinux ? config->linux_.mount_label : NULL,
		.spec = &config->linux_,
		.policy = inputs->policy,
		.cgroup = inputs->cgroup,
	};
	for (size_t i = 0; i < config->mounts.count; i++) {
		const struct oci_mount *spec = relative_to_root(inputs, &config->mounts.items[i]);
		struct mount_plan mount = { .spec = spec,
					    .destination = path_clean(spec->destination),
					    .id_mapping = -1 };

		mount_options_parse(spec, &mount.options);
		mount.source =
			mount.options.bind ? path_absolute(inputs->bundle, spec->source ?: "") : spec->source;
		if (i < inputs->policy->judged_sources.count) {
			const struct judged_source *judged = &inputs->policy->judged_sources.items[i];

			mount.judged_id = judged->id;
			mount.pins = judged->pins;
			/* A source in the image is found through the new root, which is mapped already. */
			if (judged->id_mapped && !inputs->sources[i].is_in_rootfs)
				mount.id_mapping = inputs->user_namespace;
			if (judged->owner_as_root)
				mount.id_mapping = inputs->sources[i].owner_mapping;
			mount.options.idmap_recursive |= judged->id_mapped;
		}
		LIST_APPEND(plan->rootfs.mounts, mount);
	}
	FOR_EACH (spec, inputs->policy->engine_files) {
		struct mount_plan mount = { .spec = spec,
					    .destination = spec->destination,
					    .source = spec->source,
					    .id_mapping = -1,
					    .for_engine = true };

		mount_options_parse(spec, &mount.options);
		LIST_APPEND(plan->rootfs.mounts, mount);
	}
}

static int check_user_is_mapped(const struct plan *plan, struct error *err)
{
	const struct oci_linux *spec = plan->namespaces.spec;
	const struct oci_user *user = &plan->config->process.user;
	uint32_t outside;

	if (!namespace_is_fresh(&plan->namespaces, NAMESPACE_USER))
		return 0;
	if (!id_outside(spec->uid_mappings, user->uid, &outside))
		return fail(err, EINVAL, "process.user.uid: %u is not in linux.uidMappings", user->uid);
	if (!id_outside(spec->gid_mappings, user->gid, &outside))
		return fail(err, EINVAL, "process.user.gid: %u is not in linux.gidMappings", user->gid);
	return 0;
}

static const struct oci_config *first_process_config(const struct policy *policy)
{
	struct oci_config *config = arena_copy(&policy->config, sizeof(*config));
	struct oci_mount notify = {
		.destination = "/run/" NOTIFY_DIRECTORY,
		.source = policy->service.notify_directory,
	};

	LIST_UNSHARE(config->process.env);
	FOR_EACH (entry, policy->service.env)
		LIST_APPEND(config->process.env, *entry);
	if (!notify.source)
		return config;
	notify.options = strings_split("bind ro nosuid nodev noexec", " ");
	LIST_UNSHARE(config->mounts);
	LIST_APPEND(config->mounts, notify);
	config->process.env = env_with(config->process.env, "NOTIFY_SOCKET", "/run/" NOTIFY_SOCKET_NAME);
	return config;
}

int plan_make(const struct plan_inputs *inputs, struct plan *plan, struct error *err)
{
	*plan = (struct plan){ .config = first_process_config(inputs->policy), .policy = inputs->policy };

	plan_namespaces(inputs, plan);
	plan_rootfs(inputs, plan);
	TRY(check_user_is_mapped(plan, err));
	return process_plan_make(plan->config, &plan->config->process, &plan->process, err);
}
