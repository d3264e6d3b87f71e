/* A real `sandbox`. Unlike the trial container, it needs the caller's state directory, and a monitor. */
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/task.h"
#include "tools/doctor/doctor.h"
#include "tools/sandbox/apparmor.h"

#define FINISHED "finished"

/* Without inbound ports, so that the trial takes none of the host's. examine_walls tries the walls. */
void try_sandbox(struct examination *examination)
{
	const char *profile =
		examination->profile.hardened ? examination->profile_choice : BUILTIN_PREFIX DEFAULT_PROFILE;
	oci_strings words =
		STRINGS("sandbox", "--inbound=none", "--isolation=namespaces", "--isolation-engine=none",
			"--vm-kernel=none", "--vm-accel=kvm", "--", "echo", FINISHED);
	char *output = NULL;
	struct error err;
	int status = call_runtime(examination, examination->state_root, profile, words, &output, &err);
	oci_strings lines = strings_split(output ?: "", "\n");

	if (status < 0)
		examination->sandbox_failure = text_copy(err.message);
	else if (status != 0 || !strings_contain(lines, FINISHED))
		examination->sandbox_failure =
			lines.count > 0 ? strings_join(lines, "; ") : text_format("exit status %d", status);
}

const char *remedy_for_trial(const char *failure)
{
	return strstr(failure, NESTING_REMEDY)
		       ? NESTING_REMEDY
		       : "mend the failures above first; if there are none, please report this";
}

void examine_sandbox(struct examination *examination)
{
	const char *failure = examination->sandbox_failure;

	if (!failure) {
		finding_add(examination, "sandbox", VERDICT_OK, "`agentbox sandbox` ran a command", NULL);
		return;
	}

	const char *remedy = remedy_for_trial(failure);

	if (strstr(failure, APPARMOR_PROFILE_MISSING)) {
		remedy = apparmor_remedy(examination->runtime);
	} else if (strstr(failure, examination->state_root)) {
		remedy = text_format(
			"make %s writable, or keep the state elsewhere: agentbox --root DIR sandbox ...",
			examination->state_root);
	}
	finding_add(examination, "sandbox", VERDICT_FAILURE,
		    text_format("`agentbox sandbox` did not run: %s", failure), remedy);
}
