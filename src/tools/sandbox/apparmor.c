#include "tools/sandbox/apparmor.h"

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/helper_files.h"

static const char *read_line(const char *path)
{
	char *text;

	return file_read(AT_FDCWD, path, 4 * KIB, &text, NULL) == 0 ? text_trim(text) : NULL;
}

bool apparmor_restricts_caller(void)
{
	return geteuid() != 0 &&
	       text_equal(read_line("/proc/sys/kernel/apparmor_restrict_unprivileged_userns"), "1");
}

int apparmor_check_profile(const struct profile *profile, struct error *err)
{
	static const char *const denied[] = { "CAP_SYS_ADMIN", "CAP_NET_ADMIN", "CAP_NET_RAW" };

	FOR_EACH_IN_ARRAY (name, denied)
		if (strings_contain(profile->settings.capabilities, *name))
			return fail_as(err, ERROR_REFUSAL,
				       fail(err, EPERM,
					    "AppArmor keeps %s from an ordinary user's sandbox on this host; "
					    "take it out of \"capabilities\", or run the sandbox as root",
					    *name));
	if (profile->settings.isolation == ISOLATION_GVISOR ||
	    profile->settings.isolation == ISOLATION_MICROVM)
		return fail_as(err, ERROR_REFUSAL,
			       fail(err, EPERM,
				    "AppArmor keeps user namespaces, which %s needs, from an ordinary "
				    "user's sandbox on this host; run the sandbox as root, or choose another "
				    "\"isolation\"",
				    profile->settings.isolation == ISOLATION_GVISOR ? "runsc" : "virtiofsd"));
	return 0;
}

bool apparmor_confines_builder(pid_t builder)
{
	return text_after(read_line(text_format("/proc/%d/attr/apparmor/current", builder)),
			  "agentbox-builder");
}

const char *apparmor_remedy(const char *runtime)
{
	_cleanup_close_ int builder = -1;
	struct error ignored;
	const char *path;

	if (helper_open_for(runtime, "builder", &builder, &ignored) == 0 &&
	    link_read(AT_FDCWD, text_format("/proc/self/fd/%d", builder), &path) == 0) {
		path = text_format("%s/apparmor-setup", path_parent(path));
		if (access(path, X_OK) == 0)
			return text_format("as root, run: %s", path);
	}
	return "install agentbox with `make install` or its package, and run `agentbox doctor` from there";
}
