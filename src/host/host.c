#include "host/host.h"

#include <linux/capability.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/task.h"

#define INITIAL_USER_NAMESPACE_INODE 0xEFFFFFFDU

static const char *kernel_release(void)
{
	static struct utsname host;

	return host.release[0] || uname(&host) == 0 ? host.release : "0";
}

bool host_kernel_is_at_least(const char *version)
{
	return strverscmp(kernel_release(), version) >= 0;
}

int host_check_kernel(struct error *err)
{
	if (host_kernel_is_at_least("5.14"))
		return 0;
	return fail(err, ENOSYS, "Linux %s is too old: 5.14 or later is needed", kernel_release());
}

bool host_in_user_namespace(void)
{
	static struct oci_bool known;
	struct stat status;

	if (!known.set && stat("/proc/self/ns/user", &status) == 0)
		known = OCI_BOOL(status.st_ino != INITIAL_USER_NAMESPACE_INODE);
	return known.value;
}

bool host_rootless(void)
{
	return geteuid() != 0 || host_in_user_namespace();
}

/* Looks an id up in our uid_map or gid_map. */
static bool find_outside(const char *map_path, uint32_t id, uint32_t *found)
{
	char *map;

	*found = id;
	if (!host_in_user_namespace() || file_read(AT_FDCWD, map_path, 64 * KIB, &map, NULL) < 0)
		return true;

	oci_strings numbers = strings_split(map, " \n");

	for (size_t i = 0; i + 2 < numbers.count; i += 3) {
		uint64_t inside, outside, size;

		if (parse_uint(numbers.items[i], UINT32_MAX, &inside) &&
		    parse_uint(numbers.items[i + 1], UINT32_MAX, &outside) &&
		    parse_uint(numbers.items[i + 2], UINT32_MAX, &size) && id >= inside &&
		    id - inside < size) {
			*found = (uint32_t)(outside + id - inside);
			return true;
		}
	}
	return false;
}

uid_t host_outer_uid(void)
{
	uint32_t outside;

	find_outside("/proc/self/uid_map", geteuid(), &outside);
	return outside;
}

bool host_maps_group(gid_t gid)
{
	uint32_t outside;

	return find_outside("/proc/self/gid_map", gid, &outside);
}

struct oci_uint host_most_tasks(void)
{
	struct rlimit tasks;

	return getrlimit(RLIMIT_NPROC, &tasks) == 0 ? OCI_UINT(tasks.rlim_max) : (struct oci_uint){ 0 };
}

int host_check_privilege(struct error *err)
{
	uint64_t permitted;

	if (geteuid() == 0 && capabilities_permitted(&permitted) == 0 &&
	    !(permitted & (UINT64_C(1) << CAP_SYS_ADMIN)))
		return fail(err, EPERM,
			    "agentbox is root without CAP_SYS_ADMIN, as in an ordinary "
			    "container; " NESTING_REMEDY);
	return 0;
}

bool host_owner_is_unmapped(uid_t owner)
{
	uint64_t overflow;
	char *text;

	return host_in_user_namespace() &&
	       file_read(AT_FDCWD, "/proc/sys/kernel/overflowuid", 32, &text, NULL) == 0 &&
	       parse_uint(text_trim(text), UINT32_MAX, &overflow) && owner == overflow;
}

const char *host_runtime_directory(void)
{
	const char *directory = getenv("XDG_RUNTIME_DIR");

	if (!host_rootless())
		return "/run";
	return directory && directory[0] == '/' ? directory : NULL;
}

const char *host_state_directory(void)
{
	const char *parent = host_runtime_directory();

	return parent ? text_format("%s/agentbox", parent) : NULL;
}

const char *host_fallback_state_directory(void)
{
	return text_format("/tmp/agentbox-%u", host_outer_uid());
}

int host_data_directory(const char **path, struct error *err)
{
	const char *chosen = getenv("AGENTBOX_DATA"), *base = getenv("XDG_DATA_HOME"), *home = getenv("HOME");

	if (!text_empty(chosen))
		TRY(path_from_cwd(chosen, path, err));
	else if (!host_rootless())
		*path = SYSTEM_DATA_DIRECTORY;
	else if (text_after(base, "/"))
		*path = text_format("%s/agentbox", base);
	else if (text_after(home, "/"))
		*path = text_format("%s/" USER_DATA_HOME "/agentbox", home);
	else
		return fail(err, ENOENT,
			    "cannot find a place for boxes and images: set HOME or AGENTBOX_DATA");
	*path = path_clean(*path);
	return 0;
}

oci_strings host_session_variables(void)
{
	static const char *const names[] = { "DBUS_SESSION_BUS_ADDRESS", "HOME", "XDG_CONFIG_HOME",
					     "XDG_DATA_HOME", "XDG_RUNTIME_DIR" };
	oci_strings variables = { 0 };
	struct error ignored;
	const char *data;

	/* A helper has another working directory. */
	if (!text_empty(getenv("AGENTBOX_DATA")) && host_data_directory(&data, &ignored) == 0)
		LIST_APPEND(variables, text_format("AGENTBOX_DATA=%s", data));
	FOR_EACH_IN_ARRAY (name, names)
		if (getenv(*name))
			LIST_APPEND(variables, text_format("%s=%s", *name, getenv(*name)));
	return variables;
}

int host_adopt_session_variables(oci_strings variables, struct error *err)
{
	FOR_EACH (variable, variables)
		if (putenv((char *)*variable) != 0)
			return fail_errno(err, "cannot set a variable");
	return 0;
}

bool host_runs_systemd(void)
{
	return access("/run/systemd/system/", F_OK) == 0;
}

bool host_has_apparmor(void)
{
	char *enabled;

	return file_read(AT_FDCWD, "/sys/module/apparmor/parameters/enabled", 16, &enabled, NULL) == 0 &&
	       enabled[0] == 'Y';
}

bool host_has_selinux(void)
{
	struct statfs filesystem;

	return statfs("/sys/fs/selinux", &filesystem) == 0 && (uint32_t)filesystem.f_type == SELINUX_MAGIC;
}
