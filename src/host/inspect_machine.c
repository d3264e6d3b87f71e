/* Facts about the machine that more than one command needs. */
#include "host/inspect.h"

#include <glob.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>

#include "base/list.h"
#include "host/host.h"

device_numbers host_devices_matching(oci_strings globs)
{
	device_numbers devices = { 0 };

	FOR_EACH (pattern, globs) {
		_cleanup_(globfree) glob_t matches = { 0 };
		struct stat status;

		if (glob(*pattern, GLOB_NOSORT, NULL, &matches) != 0)
			continue;
		for (size_t i = 0; i < matches.gl_pathc; i++)
			if (stat(matches.gl_pathv[i], &status) == 0 &&
			    (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)))
				LIST_APPEND(devices, (struct device_number){
							     .type = S_ISCHR(status.st_mode) ? 'c' : 'b',
							     .major = major(status.st_rdev),
							     .minor = minor(status.st_rdev) });
	}
	return devices;
}

bool host_root_is_real(void)
{
	return host_outer_uid() == 0;
}

bool host_has_swap(void)
{
	struct sysinfo system;

	return sysinfo(&system) < 0 || system.totalswap > 0;
}
