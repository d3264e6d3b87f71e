#include "tools/doctor/doctor.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/file.h"
#include "sys/helper_files.h"

void finding_add(struct examination *examination, const char *check, enum verdict verdict, const char *text,
		 const char *remedy)
{
	LIST_APPEND(examination->findings,
		    (struct finding){ .check = check,
				      .verdict = verdict,
				      .text = text_copy(text),
				      .remedy = verdict == VERDICT_OK ? NULL : remedy });
}

const char *temporary_directory(void)
{
	return text_after(getenv("TMPDIR"), "/") ? getenv("TMPDIR") : "/tmp";
}

bool program_on_path(const char *name)
{
	oci_strings directories =
		strings_split(text_format("%s:/usr/local/bin:/usr/bin:/usr/sbin", getenv("PATH") ?: ""), ":");

	FOR_EACH (directory, directories)
		if (access(text_format("%s/%s", *directory, name), X_OK) == 0)
			return true;
	return false;
}

static void examine_kernel(struct examination *examination)
{
	static const struct {
		const char *name;
		long number;
	} needed[] = {
		{ "clone3", SYS_clone3 },
		{ "close_range", SYS_close_range },
		{ "mount_setattr", SYS_mount_setattr },
		{ "openat2", SYS_openat2 },
		{ "pidfd_open", SYS_pidfd_open },
		{ "seccomp", SYS_seccomp },
	};
	oci_strings missing = { 0 };
	struct utsname host = { 0 };
	struct error err;

	if (host_check_kernel(&err) < 0) {
		finding_add(examination, "kernel", VERDICT_FAILURE, err.message, "boot a newer kernel");
		return;
	}
	/* Each call rejects these arguments without doing anything. */
	FOR_EACH_IN_ARRAY (call, needed)
		if (syscall(call->number, -1L, 0L, -1L, 0L, 0L) < 0 && errno == ENOSYS)
			LIST_APPEND(missing, call->name);
	uname(&host);
	if (missing.count > 0)
		finding_add(
			examination, "kernel", VERDICT_FAILURE,
			text_format("Linux %s does not offer %s", host.release, strings_join(missing, ", ")),
			"if this is itself a container, run it without a seccomp filter; otherwise use a "
			"kernel that has them");
	else
		finding_add(examination, "kernel", VERDICT_OK,
			    text_format("Linux %s on %s", host.release, host.machine), NULL);
}

static bool examine_profile(struct examination *examination)
{
	struct profile *profile = &examination->profile;
	struct error err;

	if (profile_load(examination->profile_choice, profile, &err) < 0) {
		finding_add(examination, "profile", VERDICT_FAILURE, err.message,
			    "correct the profile, or choose another with --profile");
		return false;
	}
	finding_add(examination, "profile", profile->hardened ? VERDICT_OK : VERDICT_WARNING,
		    text_format("\"%s\" (%s)%s", profile->name, profile->file ?: "built in",
				profile->hardened ? "" : " enforces nothing"),
		    "run untrusted code under --profile " DEFAULT_PROFILE);
	return true;
}

static void examine_helpers(struct examination *examination)
{
	oci_strings names = strings_split(HAVE_TLS_PROXY ? "monitor init gateway wall-proxy builder tls-proxy"
							 : "monitor init gateway wall-proxy builder",
					  " ");
	struct error err;

	FOR_EACH (name, names) {
		_cleanup_close_ int program = -1;

		if (helper_open_for(examination->runtime, *name, &program, &err) < 0) {
			finding_add(examination, "helpers", VERDICT_FAILURE, err.message,
				    "`make install`, or the package, installs every program together");
			return;
		}
	}
	finding_add(examination, "helpers", VERDICT_OK,
		    HAVE_TLS_PROXY ? "the monitor, init, the gateway, wall-proxy, tls-proxy and the builder "
				     "are of this build"
				   : "the monitor, init, the gateway, wall-proxy and the builder are of this "
				     "build, which "
				     "has no tls-proxy and so no \"secrets\"",
		    NULL);
}

void doctor_examine(struct examination *examination)
{
	examine_kernel(examination);
	examine_helpers(examination);

	bool has_profile = examine_profile(examination);

	try_sandbox(examination);
	examine_cgroups(examination);
	examine_user_namespaces(examination);
	examine_subordinate_ids(examination);
	examine_engines(examination);
	examine_sandbox(examination);
	examine_walls(examination);
	/* The trial container is a shell script, which reads the host kernel's /proc. */
	if (has_profile && !examination->only_sandbox_has_userns &&
	    examination->profile.settings.isolation == ISOLATION_NAMESPACES)
		examine_by_trial(examination);
}
