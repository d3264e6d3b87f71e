#include "policy/config/namespace_types.h"

#include <linux/sched.h>

#include "base/list.h"
#include "base/text.h"

const struct namespace_type namespace_types[NAMESPACE_COUNT] = {
	[NAMESPACE_USER] = { "user", "user", CLONE_NEWUSER },
	[NAMESPACE_IPC] = { "ipc", "ipc", CLONE_NEWIPC },
	[NAMESPACE_UTS] = { "uts", "uts", CLONE_NEWUTS },
	[NAMESPACE_NETWORK] = { "network", "net", CLONE_NEWNET },
	[NAMESPACE_PID] = { "pid", "pid", CLONE_NEWPID },
	[NAMESPACE_CGROUP] = { "cgroup", "cgroup", CLONE_NEWCGROUP },
	[NAMESPACE_TIME] = { "time", "time", CLONE_NEWTIME },
	[NAMESPACE_MOUNT] = { "mount", "mnt", CLONE_NEWNS },
};

const struct oci_namespace *config_namespace(const struct oci_config *config, enum namespace_index index)
{
	FOR_EACH (namespace, config->linux_.namespaces)
		if (text_equal(namespace->type, namespace_types[index].name))
			return namespace;
	return NULL;
}

bool id_outside(oci_id_mappings mappings, uint32_t id, uint32_t *outside)
{
	FOR_EACH (range, mappings)
		if (id >= range->container_id && id - range->container_id < range->size) {
			*outside = range->host_id + (id - range->container_id);
			return true;
		}
	if (mappings.count == 0)
		*outside = id;
	return mappings.count == 0;
}
