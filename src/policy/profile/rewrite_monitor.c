/* The settings that the monitor and the gateway carry out. */
#include "policy/profile/quantity.h"
#include "policy/profile/rewrite.h"

/*
 * A pod's author can set the annotation that gives the container's type. They cannot set the sandbox id to
 * the container's own, which only the engine knows beforehand.
 */
static bool is_pause_container(const struct rewrite *rewrite)
{
	static const struct {
		const char *type, *pod;
	} keys[] = {
		{ "io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id" },
		{ "io.kubernetes.cri-o.ContainerType", "io.kubernetes.cri-o.SandboxID" },
	};

	FOR_EACH_IN_ARRAY (key, keys) {
		const char *pod = pairs_get(rewrite->config.annotations, key->pod);

		if (text_equal(pairs_get(rewrite->config.annotations, key->type), "sandbox") && pod &&
		    text_equal(pod, rewrite->facts->id ?: pod))
			return true;
	}
	return false;
}

static bool has_cgroup(const struct facts *facts)
{
	return facts->limits_pids || facts->limits_memory || facts->limits_cpu;
}

static void set_clocks(struct rewrite *rewrite)
{
	const struct settings *settings = rewrite->settings;
	struct monitor_policy *monitor = &rewrite->policy.monitor;

	if (settings->timeout == NO_LIMIT && settings->cpu_time == NO_LIMIT)
		return;
	if (is_pause_container(rewrite)) {
		note(rewrite, "timeout", "a pod's pause container has no time limit");
		return;
	}
	monitor->timeout_ms = settings->timeout;
	monitor->cpu_time_ms = settings->cpu_time;
	if (settings->timeout != NO_LIMIT)
		changed(rewrite, "timeout", "limited its life to %s", duration_text(settings->timeout));
	if (settings->cpu_time != NO_LIMIT && has_cgroup(rewrite->facts))
		changed(rewrite, "cpu-time", "limited its CPU time to %s", duration_text(settings->cpu_time));
	else if (settings->cpu_time != NO_LIMIT)
		refuse_unenforced(rewrite, "cpu-time", "there is no cgroup to count it");
}

static void set_gateway(struct rewrite *rewrite)
{
	const struct settings *settings = rewrite->settings;
	const struct namespace_facts *network = &rewrite->facts->namespaces[NAMESPACE_NETWORK];
	struct monitor_policy *monitor = &rewrite->policy.monitor;

	if (!rewrite->policy.private_network) {
		if (settings->allow_hosts.count > 0)
			refuse(rewrite, "network",
			       "\"allow-hosts\" on the engine's network, where every host is open; set "
			       "\"network\" to \"none\", or \"allow-hosts\" to \"none\"");
		return;
	}
	/* A shared network has its first container's gateway, and no other. */
	if (network->peer_has_private_network) {
		const struct setting *more =
			settings_first_looser(settings, &network->peer->settings, SETTING_GUARDS_NETWORK);

		if (more)
			note(rewrite, more->key,
			     "\"%s\" is as container %s has it, since they share a network", more->key,
			     network->peer_id);
		rewrite->policy.gateway_resolves = network->peer->settings.allow_hosts.count > 0;
		return;
	}
	if (settings->inbound.count > MOST_INBOUND_PORTS)
		refuse(rewrite, "inbound", "%zu ports in \"inbound\", which are more than the limit of %d",
		       settings->inbound.count, MOST_INBOUND_PORTS);
	monitor->allow_hosts = settings->allow_hosts;
	rewrite->policy.gateway_resolves = settings->allow_hosts.count > 0;
	FOR_EACH (text, settings->inbound) {
		uint64_t port;

		if (parse_uint(*text, UINT16_MAX, &port))
			LIST_APPEND(monitor->inbound, (uint32_t)port);
	}
	if (settings->allow_hosts.count > 0)
		changed(rewrite, "allow-hosts", "opened a way out to %s",
			strings_join(settings->allow_hosts, ", "));
	if (settings->inbound.count > 0)
		changed(rewrite, "inbound", "opened a way in to port %s",
			strings_join(settings->inbound, ", "));
}

void rewrite_monitor(struct rewrite *rewrite)
{
	set_clocks(rewrite);
	set_gateway(rewrite);
	rewrite->policy.monitor.audit = rewrite->settings->audit;
	rewrite->policy.monitor.reports = rewrite->settings->audit || rewrite->policy.sandbox;
}
