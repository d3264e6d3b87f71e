/* Which namespaces a container gets, and with whom it may share them. */
#include <sys/param.h>

#include "policy/config/sysctl.h"
#include "policy/profile/rewrite.h"

/* The highest group that net.ipv4.ping_group_range takes. */
#define LAST_PING_GROUP 2147483647U

static bool is_joined(const struct oci_namespace *entry)
{
	return entry && !text_empty(entry->path);
}

/* A process that can trace or signal another has that one's rights, so the two must be equal both ways. */
static void judge_process_peer(struct rewrite *rewrite, const char *type, const struct namespace_facts *facts)
{
	struct settings adapted = *rewrite->settings;
	const struct settings *ours = &adapted, *theirs = &facts->peer->settings;

	/* `auto` takes the host's ids from such a peer, as every container of an older release is. */
	if (adapted.userns == USERNS_AUTO && theirs->userns == USERNS_HOST)
		adapted.userns = USERNS_HOST;
	if (!facts->peer->hardened) {
		refuse(rewrite, NULL,
		       "the %s namespace of container %s, which is not hardened; run both under one profile",
		       type, facts->peer_id);
		return;
	}

	const struct setting *unequal =
		settings_first_looser(theirs, ours, SETTING_GUARDS_PROCESS)
			?: settings_first_looser(ours, theirs, SETTING_GUARDS_PROCESS);

	if (unequal)
		refuse(rewrite, unequal->key,
		       "the %s namespace of container %s, whose \"%s\" is %.100s and not %.100s; run both "
		       "under one profile",
		       type, facts->peer_id, unequal->key, setting_text(unequal, theirs),
		       setting_text(unequal, ours));
}

/* CRI-O makes each pod's ipc namespace itself, so no container of ours is the first to have it. */
static bool is_made_for_pod(const struct oci_namespace *entry)
{
	const char *path = path_clean(entry->path);

	return text_equal(entry->type, "ipc") &&
	       (path_within(path, "/run/ipcns") || path_within(path, "/var/run/ipcns"));
}

static void judge_process_namespace(struct rewrite *rewrite, enum namespace_index index)
{
	const struct oci_namespace *entry = config_namespace(&rewrite->config, index);
	const struct namespace_facts *facts = &rewrite->facts->namespaces[index];
	const char *type = namespace_types[index].name;

	if (!entry || (is_joined(entry) && facts->is_host))
		refuse(rewrite, NULL, "the host's %s namespace (--%s host); " ONLY_UNHARDENED, type, type);
	else if (is_joined(entry) && facts->peer)
		judge_process_peer(rewrite, type, facts);
	else if (is_joined(entry) && !facts->unknown && !is_made_for_pod(entry))
		refuse(rewrite, NULL,
		       "the %s namespace at %.200s: no agentbox container has it; run both under one profile",
		       type, entry->path);
}

static void make_new(struct rewrite *rewrite, enum namespace_index index)
{
	struct oci_linux *linux_ = &rewrite->config.linux_;
	const char *type = namespace_types[index].name;

	LIST_UNSHARE(linux_->namespaces);
	if (!config_namespace(&rewrite->config, index))
		LIST_APPEND(linux_->namespaces, (struct oci_namespace){ type });
	FOR_EACH (entry, linux_->namespaces)
		if (text_equal(entry->type, type))
			entry->path = NULL;
	changed(rewrite, NULL, "added a new %s namespace", type);
}

static bool has_sysctl(oci_pairs sysctls, const char *prefix)
{
	const char *wanted = sysctl_path(prefix);

	FOR_EACH (sysctl, sysctls)
		if (text_after(sysctl_path(sysctl->key), wanted))
			return true;
	return false;
}

static void add_sysctl(struct rewrite *rewrite, const char *key, const char *value)
{
	oci_pairs *sysctls = &rewrite->config.linux_.sysctl;

	if (has_sysctl(*sysctls, key))
		return;
	LIST_UNSHARE(*sysctls);
	LIST_APPEND(*sysctls, (struct oci_pair){ .key = key, .value = value });
	changed(rewrite, "network", "set %s to %s", key, value);
}

/*
 * Lets ping work without CAP_NET_RAW. The kernel takes one range of the host's groups, and both of its ends
 * must be mapped. So in a user namespace it is the extent of the mapping that holds the process's group.
 */
static void allow_ping(struct rewrite *rewrite)
{
	const struct oci_config *config = &rewrite->config;
	uint32_t group = config->process.user.gid, first = 0, last = LAST_PING_GROUP;
	oci_id_mappings mappings = config->linux_.gid_mappings;

	if (config_namespace(config, NAMESPACE_USER) || rewrite->facts->in_user_namespace)
		first = last = group;
	FOR_EACH (mapping, mappings)
		if (group - mapping->container_id < mapping->size) {
			first = mapping->container_id;
			last = first + mapping->size - 1;
		}
	if (first <= LAST_PING_GROUP)
		add_sysctl(rewrite, "net.ipv4.ping_group_range",
			   text_format("%u %u", first, MIN(last, LAST_PING_GROUP)));
}

static void share_network(struct rewrite *rewrite, const struct namespace_facts *facts)
{
	const struct settings *theirs = &facts->peer->settings;
	const struct setting *looser =
		settings_first_looser(theirs, rewrite->settings, SETTING_GUARDS_NETWORK);

	if (!facts->peer_has_private_network)
		refuse(rewrite, "network",
		       "the network of container %s, which is not private; run both under one profile, or "
		       "set \"network\" to \"engine\"",
		       facts->peer_id);
	else if (looser && rewrite->settings->network == NETWORK_NONE && facts->without_gateway.count == 0)
		refuse(rewrite, looser->key,
		       "the network of container %s, whose \"%s\" is looser; run both under one profile",
		       facts->peer_id, looser->key);
	else
		changed(rewrite, "network", "shares the private loopback of container %s", facts->peer_id);
}

static void rewrite_network(struct rewrite *rewrite)
{
	static const struct namespace_facts unshared;
	struct oci_linux *linux_ = &rewrite->config.linux_;
	const struct oci_namespace *entry = config_namespace(&rewrite->config, NAMESPACE_NETWORK);
	const struct namespace_facts *facts =
		is_joined(entry) ? &rewrite->facts->namespaces[NAMESPACE_NETWORK] : &unshared;

	if (rewrite->settings->network == NETWORK_ENGINE && !facts->peer_has_private_network) {
		if ((!entry || facts->is_host) && has_sysctl(linux_->sysctl, "net."))
			refuse(rewrite, NULL,
			       "net.* sysctls in the host's network namespace; set them on the host");
		return;
	}
	rewrite->policy.private_network = true;
	FOR_EACH (device, linux_->net_devices)
		refuse(rewrite, "network",
		       "the network device %.64s; set \"network\" to \"engine\" to accept the risk",
		       device->host_name);
	if (facts->peer) {
		share_network(rewrite, facts);
		return;
	}
	changed(rewrite, "network", "replaced the network with a private loopback");
	add_sysctl(rewrite, "net.ipv4.ip_unprivileged_port_start", "0");
	allow_ping(rewrite);
}

/* User and time namespaces stay as configured: without capabilities, neither gives anything away. */
void rewrite_namespaces(struct rewrite *rewrite)
{
	const struct oci_namespace *mount = config_namespace(&rewrite->config, NAMESPACE_MOUNT),
				   *uts = config_namespace(&rewrite->config, NAMESPACE_UTS),
				   *cgroup = config_namespace(&rewrite->config, NAMESPACE_CGROUP);

	if (!mount || is_joined(mount))
		refuse(rewrite, NULL, "a mount namespace that is not new; " ONLY_UNHARDENED);
	judge_process_namespace(rewrite, NAMESPACE_PID);
	judge_process_namespace(rewrite, NAMESPACE_IPC);
	if (!uts || (is_joined(uts) && rewrite->facts->namespaces[NAMESPACE_UTS].is_host))
		make_new(rewrite, NAMESPACE_UTS);
	if (!cgroup || is_joined(cgroup))
		make_new(rewrite, NAMESPACE_CGROUP);
	rewrite_network(rewrite);
}
