/* Each wall: whether its engine is there, and whether a sandbox starts behind it. */

#include "base/list.h"
#include "base/text.h"
#include "host/wall_engines.h"
#include "sys/file.h"
#include "tools/doctor/doctor.h"

#define TRIAL_STATUS 42

/* Its _start calls proc_exit with that status. */
static const char trial_module[] = "\0asm\x01\0\0\0"
				   "\x01\x08\x02\x60\x01\x7f\0\x60\0\0"                      /* types */
				   "\x02\x24\x01\x16wasi_snapshot_preview1\x09proc_exit\0\0" /* imports */
				   "\x03\x02\x01\x01"                                        /* functions */
				   "\x05\x03\x01\0\x01"                                      /* memory */
				   "\x07\x13\x02\x06memory\x02\0\x06_start\0\x01"            /* exports */
				   "\x0a\x08\x01\x06\0\x41\x2a\x10\0\x0b";                   /* code */

static int start_behind(const struct examination *examination, const struct wall *wall, oci_strings flags,
			oci_strings last_words, struct error *err)
{
	oci_strings words = STRINGS("sandbox");
	char *output = NULL;

	FOR_EACH (flag, flags)
		LIST_APPEND(words, *flag);
	FOR_EACH (word, last_words)
		LIST_APPEND(words, *word);

	int status = call_runtime(examination, examination->state_root,
				  text_format(BUILTIN_PREFIX "%s", wall->name), words, &output, err);

	TRY(status);
	if (status == TRIAL_STATUS)
		return 0;
	return fail(err, EIO, "%s",
		    *output ? strings_join(strings_split(output, "\n"), "; ")
			    : text_format("exit status %d", status));
}

static int try_wall(const struct examination *examination, const struct wall *wall, oci_strings flags,
		    struct error *err)
{
	if (wall != &wall_wasm)
		return start_behind(
			examination, wall, flags,
			(oci_strings)STRINGS("--", "sh", "-c", text_format("exit %d", TRIAL_STATUS)), err);

	const char *path = text_format("%s/agentbox-doctor-%d.wasm", temporary_directory(), getpid());
	int result = file_replace(AT_FDCWD, path, trial_module, sizeof(trial_module) - 1, 0644);

	if (result < 0)
		return fail_code(err, result, "cannot write %s", path);
	result = start_behind(
		examination, wall, flags,
		(oci_strings)STRINGS("--ro", text_format("%s:/trial.wasm", path), "--", "/trial.wasm"), err);
	unlink(path);
	return result;
}

static const char *limits_of(const struct wall *wall)
{
	oci_strings keys = { 0 };

	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (wall_setting_of(wall, setting).only)
			LIST_APPEND(keys, setting->key);
	return keys.count > 0 ? text_format("; it cannot enforce %s", strings_join(keys, ", ")) : "";
}

static oci_strings engine_flags(const struct settings *settings, const struct engine_facts *engine)
{
	oci_strings flags = { 0 };

	LIST_APPEND(flags, text_format("--isolation-engine=%s", engine->path ?: "none"));
	if (settings->isolation == ISOLATION_MICROVM) {
		LIST_APPEND(flags, text_format("--vm-kernel=%s", settings->vm_kernel ?: "none"));
		LIST_APPEND(flags,
			    text_format("--vm-accel=%s", setting_text(setting_find("vm-accel"), settings)));
	}
	return flags;
}

/* A wall that no profile of the user's asks for is optional. */
static void examine_wall(struct examination *examination, const struct profile *profile, bool is_wanted,
			 oci_strings *tried)
{
	const struct wall *wall = wall_of(profile->settings.isolation);
	enum verdict verdict = is_wanted ? VERDICT_FAILURE : VERDICT_WARNING;
	struct engine_facts engine;
	struct error err;
	int result = wall_check(&profile->settings, &engine, &err);
	oci_strings flags = engine_flags(&profile->settings, &engine);

	if (result == -ENOPKG && !is_wanted) {
		finding_add(examination, wall->name, VERDICT_OK,
			    engine.path ? text_format("not available: %s", err.message)
					: text_format("not installed; it needs the package %s",
						      wall_packages(wall)),
			    NULL);
	} else if (result < 0) {
		finding_add(examination, wall->name, verdict,
			    text_format("the profile \"%s\" cannot run here", profile->name),
			    text_copy(err.message));
	} else if (!strings_contain(*tried, strings_join(flags, " "))) {
		LIST_APPEND(*tried, strings_join(flags, " "));
		if (try_wall(examination, wall, flags, &err) < 0)
			finding_add(
				examination, wall->name, verdict,
				text_format("a sandbox did not run behind %s: %s", engine.path, err.message),
				remedy_for_trial(err.message));
		else
			finding_add(examination, wall->name, VERDICT_OK,
				    text_format("a sandbox ran behind %s%s", engine.path, limits_of(wall)),
				    NULL);
	}
}

typedef OCI_LIST(struct profile) profile_list;

/* The chosen profile and the caller's files. The check of the engines reports one that does not load. */
static profile_list wanted_profiles(const struct examination *examination)
{
	profile_list profiles = { 0 };
	oci_strings names = { 0 };
	struct profile profile;
	struct error ignored;

	if (examination->profile.name)
		LIST_APPEND(profiles, examination->profile);
	if (profile_list_names(&names, &ignored) == 0)
		FOR_EACH (name, names)
			if (profile_load(*name, &profile, &ignored) == 0 && profile.file &&
			    !text_equal(profile.file, examination->profile.file))
				LIST_APPEND(profiles, profile);
	return profiles;
}

void examine_walls(struct examination *examination)
{
	profile_list profiles = wanted_profiles(examination);

	FOR_EACH (profile, profiles)
		if (wall_name_warning(profile))
			finding_add(examination, profile->name, VERDICT_WARNING,
				    text_format("%s takes the place of the built-in profile", profile->file),
				    wall_name_warning(profile));
	FOR_EACH_ISOLATION (isolation) {
		const struct wall *wall = wall_of(isolation);
		size_t before = examination->findings.count;
		oci_strings tried = { 0 };
		struct profile builtin;
		struct error ignored;

		/* The checks of the sandbox and the trial container are about the host's kernel. */
		if (!wall_needs_engine(wall))
			continue;
		FOR_EACH (profile, profiles)
			if (profile->settings.isolation == isolation)
				examine_wall(examination, profile, true, &tried);
		if (examination->findings.count == before &&
		    profile_builtin(wall->name, &builtin, &ignored) == 0)
			examine_wall(examination, &builtin, false, &tried);
	}
}
