#include "policy/policy.h"

#include "base/list.h"
#include "policy/profile/profile.h"

int policy_check(const struct policy *policy, struct error *err)
{
	return changes_check(policy->profile, policy->changes, err);
}

bool policy_needs_gateway(const struct policy *policy)
{
	return policy->monitor.allow_hosts.count > 0 || policy->monitor.inbound.count > 0 ||
	       policy->monitor.inbound_any;
}

bool policy_needs_monitor(const struct policy *policy)
{
	const struct monitor_policy *monitor = &policy->monitor;

	return monitor->timeout_ms || monitor->cpu_time_ms || monitor->reports ||
	       policy_needs_gateway(policy);
}

bool policy_has_wall_proxy(const struct policy *policy)
{
	return policy->isolation == ISOLATION_GVISOR || policy->isolation == ISOLATION_MICROVM;
}
