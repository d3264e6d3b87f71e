/* Sets the values that belong to a namespace: the hostname, the domain name and the sysctls. */
#include "linux/namespaces/namespaces.h"

#include <string.h>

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

int sysctls_set(oci_pairs sysctls, struct error *err)
{
	FOR_EACH (setting, sysctls) {
		const char *path = sysctl_path(setting->key), *value = setting->value;
		int result;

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
