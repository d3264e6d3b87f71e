/* Sets the values that belong to a namespace: the hostname, the domain name and the sysctls. */
#include "linux/namespaces/namespaces.h"

#include <string.h>
#include <sys/param.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/config/sysctl.h"
#include "sys/procfs.h"

int host_names_set(const struct oci_config *config, struct error *err)
{
	if (!text_empty(config->hostname) && sethostname(config->hostname, strlen(config->hostname)) < 0)
		return fail_errno(err, "cannot set the hostname \"%s\"", config->hostname);
	if (!text_empty(config->domainname) &&
	    setdomainname(config->domainname, strlen(config->domainname)) < 0)
		return fail_errno(err, "cannot set the domain name \"%s\"", config->domainname);
	return 0;
}

/* The kernel reads the range as the writer's ids, and we are still the host's root. */
static const char *ping_groups_on_host(const char *range, const struct private_ids *ids)
{
	oci_strings ends = strings_split(range, " \t\n");
	uint64_t first, last;

	if (!ids->first || ends.count != 2 || !parse_uint(ends.items[0], INT32_MAX, &first) ||
	    !parse_uint(ends.items[1], INT32_MAX, &last) || first > last)
		return range;

	oci_id_mappings mappings = private_ids_mappings(ids);
	uint32_t lowest = INT32_MAX, highest = 0;

	FOR_EACH (mapping, mappings) {
		uint64_t from = MAX(first, mapping->container_id),
			 to = MIN(last, (uint64_t)mapping->container_id + mapping->size - 1);

		if (from <= to) {
			lowest = MIN(lowest, id_on_host(ids, (uint32_t)from));
			highest = MAX(highest, id_on_host(ids, (uint32_t)to));
		}
	}
	return text_format("%u %u", lowest, highest);
}

int sysctls_set(oci_pairs sysctls, const struct private_ids *ids, struct error *err)
{
	FOR_EACH (setting, sysctls) {
		const char *path = sysctl_path(setting->key), *value = setting->value;
		int result;

		if (text_equal(path, "net/ipv4/ping_group_range"))
			value = ping_groups_on_host(value, ids);
		/* Only the host's root may write this file, but the system call works in a user namespace. */
		if (text_equal(path, "kernel/domainname"))
			result = setdomainname(value, strlen(value)) < 0 ? negative_errno() : 0;
		else
			result = procfs_write(text_format("sys/%s", path), value);
		if (result == -ENOENT)
			return fail(err, ENOENT, "linux.sysctl: the container's namespaces have no \"%s\"",
				    setting->key);
		if (result < 0)
			return fail_code(err, result, "cannot set the sysctl \"%s\" to \"%s\"", setting->key,
					 value);
	}
	return 0;
}
