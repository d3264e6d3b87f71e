/*
 * `userns`: whether a container gets a user namespace of ours. An image or an annotation must not be able to
 * give a reason against it. So none depends on the process's ids, or holds only under a tighter setting.
 */
#include <linux/mount.h>

#include "policy/config/mount_options.h"
#include "policy/config/sysctl.h"
#include "policy/profile/rewrite.h"

#define TO_HOST "set \"userns\" to \"host\" to accept the risk"

/* Those that act on files and on the container's own processes, and so work in any user namespace. */
static bool works_in_namespace(const char *capability, bool owns_network)
{
	oci_strings anywhere = STRINGS("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER",
				       "CAP_FSETID", "CAP_KILL", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP",
				       "CAP_SETUID", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE");

	return strings_contain(anywhere, capability) || (owns_network && text_after(capability, "CAP_NET_"));
}

static const char *useless_capability(const struct settings *settings, const struct oci_process *process,
				      bool owns_network, bool private_network)
{
	FOR_EACH (name, settings->capabilities) {
		/* In a private network, anyone may bind any port. */
		if (private_network && text_equal(*name, "CAP_NET_BIND_SERVICE"))
			continue;
		if ((strings_contain(process->capabilities.bounding, *name) ||
		     strings_contain(process->capabilities.permitted, *name)) &&
		    !works_in_namespace(*name, owns_network))
			return *name;
	}
	return NULL;
}

static const struct namespace_facts *peer_in(const struct oci_config *config, const struct facts *facts,
					     enum namespace_index index)
{
	const struct oci_namespace *entry = config_namespace(config, index);

	return entry && !text_empty(entry->path) && facts->namespaces[index].peer ? &facts->namespaces[index]
										  : NULL;
}

static bool has_private_network(const struct profile *profile, const struct oci_config *config,
				const struct facts *facts)
{
	const struct namespace_facts *peer = peer_in(config, facts, NAMESPACE_NETWORK);

	return profile->settings.network == NETWORK_NONE || (peer && peer->peer_has_private_network);
}

/* Whether the network belongs to a user namespace of ours. */
static bool network_is_owned(const struct profile *profile, const struct oci_config *config,
			     const struct facts *facts)
{
	const struct oci_namespace *entry = config_namespace(config, NAMESPACE_NETWORK);
	const struct namespace_facts *peer = peer_in(config, facts, NAMESPACE_NETWORK);

	if (peer)
		return peer->peer_users.owns_network;
	return profile->settings.network == NETWORK_NONE || (entry && text_empty(entry->path));
}

static bool owns_network(const struct profile *profile, const struct oci_config *config,
			 const struct facts *facts)
{
	const struct namespace_facts *peer = peer_in(config, facts, NAMESPACE_NETWORK);

	return network_is_owned(profile, config, facts) &&
	       (!peer || peer->peer_users.ids.first == facts->users.ids.first);
}

static const char *obstacle_in_peers(const struct oci_config *config, const struct facts *facts)
{
	static const enum namespace_index shared_by_owner[] = { NAMESPACE_PID, NAMESPACE_IPC };

	FOR_EACH_IN_ARRAY (index, shared_by_owner) {
		const struct namespace_facts *peer = peer_in(config, facts, *index);

		if (peer && !peer->peer_users.ids.first)
			return text_format("it shares the %s namespace of container %s, which has them",
					   namespace_types[*index].name, peer->peer_id);
	}
	return NULL;
}

bool source_needs_id_mapping(const struct source_facts *source)
{
	return source->id.inode && !source->is_open_device;
}

static const char *obstacle_in_mount(const struct settings *settings, const struct oci_mount *mount,
				     const struct source_facts *source)
{
	struct mount_options options;

	if (!source_needs_id_mapping(source))
		return NULL;
	mount_options_parse(mount, &options);
	if (options.idmap)
		return text_format("the mount at %.200s has an id mapping of its own", mount->destination);
	FOR_EACH (flags, options.propagation)
		if (*flags & (MS_SHARED | MS_SLAVE))
			return text_format("what the host mounts below %.200s later could not be id-mapped",
					   mount->destination);
	/* Many servers do not ask, so one who insists on `private` may try. */
	if (settings->userns == USERNS_AUTO && !source->file.by_name &&
	    (source->file.kind == HOST_FILE_SOCKET || source->file.kind == HOST_FILE_SOCKET_DIRECTORY))
		return text_format("the server behind %.200s would not know its client's uid",
				   mount->destination);
	return NULL;
}

static const char *hidden_sysctl(const struct oci_config *config)
{
	/* The kernel leaves these out of a network that belongs to a user namespace. */
	static const char *const hidden[] = { "net/core/xfrm_", "net/ipv4/vs/", "net/ipv6/route/" };

	FOR_EACH (sysctl, config->linux_.sysctl)
		FOR_EACH_IN_ARRAY (prefix, hidden)
			if (text_after(sysctl_path(sysctl->key), *prefix))
				return sysctl->key;
	return NULL;
}

bool users_are_wanted(const struct profile *profile, const struct oci_config *config,
		      const struct facts *facts)
{
	return profile->settings.userns != USERNS_HOST && !facts->in_user_namespace &&
	       !config_namespace(config, NAMESPACE_USER);
}

const char *users_obstacle(const struct profile *profile, const struct oci_config *config,
			   const struct facts *facts)
{
	const char *capability = useless_capability(&profile->settings, &config->process,
						    network_is_owned(profile, config, facts),
						    has_private_network(profile, config, facts));
	const char *obstacle = obstacle_in_peers(config, facts), *sysctl = hidden_sysctl(config);

	if (capability)
		return text_format("%s would have no effect in a user namespace", capability);
	if (sysctl)
		return text_format("a user namespace has no sysctl %.100s", sysctl);
	if (config->hooks.create_container.count > 0)
		return "a createContainer hook could not write to an id-mapped root";
	for (size_t i = 0; !obstacle && i < config->mounts.count; i++)
		obstacle =
			obstacle_in_mount(&profile->settings, &config->mounts.items[i], &facts->sources[i]);
	return obstacle ?: facts->users.obstacle;
}

/* One that is joined without mappings could map anything. */
static bool may_map_host_root(oci_id_mappings mappings)
{
	FOR_EACH (mapping, mappings)
		if (mapping->host_id == 0)
			return true;
	return mappings.count == 0;
}

static void keep_namespace(struct rewrite *rewrite)
{
	const struct oci_linux *spec = &rewrite->config.linux_;

	if (rewrite->settings->userns == USERNS_PRIVATE && !rewrite->facts->in_user_namespace &&
	    (rewrite->facts->namespaces[NAMESPACE_USER].is_host || may_map_host_root(spec->uid_mappings) ||
	     may_map_host_root(spec->gid_mappings)))
		refuse(rewrite, "userns",
		       "a user namespace that maps the host's root, or does not list its mappings; remove it "
		       "from the config, or set \"userns\" to \"auto\" to accept the risk");
}

static void keep_host_users(struct rewrite *rewrite, const char *obstacle)
{
	if (rewrite->settings->userns == USERNS_PRIVATE)
		refuse(rewrite, "userns",
		       "to use the host's user ids, which this container needs since %s; set \"userns\" to "
		       "\"auto\" to accept the risk",
		       obstacle);
	else
		note(rewrite, "userns", "the container has the host's user ids, since %s", obstacle);
}

static void judge_process_ids(struct rewrite *rewrite, const struct private_ids *ids, const char *reason)
{
	uint32_t id;

	if (private_ids_lack(ids, &rewrite->config.process.user, &id))
		refuse(rewrite, "userns", "the uid or gid %u: %s; " TO_HOST, id, reason);
}

void rewrite_users(struct rewrite *rewrite)
{
	const struct oci_config *config = &rewrite->config;
	const struct facts *facts = rewrite->facts;

	if (!users_are_wanted(rewrite->profile, config, facts))
		return;
	rewrite->users_obstacle = users_obstacle(rewrite->profile, config, facts);
	if (rewrite->users_obstacle)
		return;
	rewrite->policy.private_users = true;
	rewrite->policy.users =
		(struct users_policy){ .ids = facts->users.ids,
				       .owns_network = owns_network(rewrite->profile, config, facts) };
	if (facts->users.peer_id)
		changed(rewrite, "userns", "shares the user namespace of container %s", facts->users.peer_id);
	else
		changed(rewrite, "userns",
			"added a user namespace with ids of its own, in which files keep their owners");
}

void judge_users(struct rewrite *rewrite)
{
	const struct policy *policy = &rewrite->policy;

	if (rewrite->users_obstacle) {
		keep_host_users(rewrite, rewrite->users_obstacle);
		return;
	}
	if (!policy->private_users) {
		keep_namespace(rewrite);
		return;
	}

	const char *capability = useless_capability(rewrite->settings, &rewrite->config.process,
						    policy->users.owns_network, policy->private_network);

	/* The image may have chosen the id, so this is no reason to fall back. */
	if (capability)
		refuse(rewrite, "userns",
		       "%s in a container that needs a high id which its pod lacks: it has no effect on the "
		       "pod's network; use ids below %u, or " TO_HOST,
		       capability, LOW_ID_COUNT);
	if (policy->users.ids.high.count == MOST_HIGH_IDS)
		judge_process_ids(rewrite, &policy->users.ids,
				  text_format("a user namespace of ours maps only %d ids from %u up",
					      MOST_HIGH_IDS, LOW_ID_COUNT));
}

void judge_exec_users(struct rewrite *rewrite, const struct policy *policy)
{
	if (!policy->private_users)
		return;

	const char *capability = useless_capability(rewrite->settings, &rewrite->config.process,
						    policy->users.owns_network, policy->private_network);

	judge_process_ids(rewrite, &policy->users.ids,
			  text_format("from %u up, the user namespace maps only the ids that the container "
				      "started with",
				      LOW_ID_COUNT));
	if (capability)
		refuse(rewrite, "userns",
		       "%s: it has no effect in the container's user namespace; start the container with it, "
		       "or " TO_HOST,
		       capability);
}
