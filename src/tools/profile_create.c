/* profile create. Everything is checked and planned before the first file is written. */
#include "tools/profile_create.h"

#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "host/profile_files.h"
#include "linux/seccomp/filter.h"
#include "policy/config/defaults.h"
#include "policy/isolation/walls.h"
#include "sys/file.h"
#include "tools/install/install.h"
#include "tools/setting_options.h"

struct profile_draft {
	const char *runtime, *name, *extends;
	struct profile profile;
	installations plans; /* the file itself, and then one for each engine */
	struct builder notes;
};

static int choose_base(struct profile_draft *draft, const char *given, struct error *err)
{
	bool replaces_builtin = strings_contain(profile_builtin_names(), draft->name);

	if (replaces_builtin && !given)
		return fail(err, EEXIST,
			    "\"%s\" is %s, and a file of that name changes every container that uses it; "
			    "choose another name, or add --extends " BUILTIN_PREFIX "%s",
			    draft->name,
			    text_equal(draft->name, DEFAULT_PROFILE) ? "the default profile" : "built in",
			    draft->name);
	draft->extends = text_trim(given ?: DEFAULT_PROFILE);
	/* In the file, the bare name would mean itself, and a relative path would start beside it. */
	if (replaces_builtin && text_equal(draft->extends, draft->name))
		draft->extends = text_format(BUILTIN_PREFIX "%s", draft->name);
	else if (strchr(draft->extends, '/'))
		TRY(path_from_cwd(text_after(draft->extends, "./") ?: draft->extends, &draft->extends, err));
	if (!text_is_utf8(draft->extends))
		return fail(err, EILSEQ, "--extends: a profile file can only hold UTF-8");
	return 0;
}

static int add_settings(const struct profile *base, const struct arguments *arguments, struct json *document,
			struct error *err)
{
	struct settings settings = base->settings;
	oci_strings keys = { 0 };

	TRY(setting_options_apply(arguments, &settings, &keys, err));
	FOR_EACH (key, keys) {
		const struct setting *setting = setting_find(*key);

		if (!base->hardened)
			return fail(
				err, EINVAL,
				"--%s would have no effect, since \"%s\" has no settings; extend \"agent\"",
				*key, base->name);

		/* The file adds them to those that it inherits, as the flags do. */
		if (setting->kind == SETTING_PATTERNS) {
			json_append(document, *key, json_strings(option_values(arguments, *key)));
			continue;
		}

		/* The setting's own text lacks the password. */
		const char *url = setting->kind == SETTING_PROXY ? settings.proxy : NULL;

		if (!text_is_utf8(url ?: setting_text(setting, &settings)))
			return fail(err, EILSEQ, "--%s: a profile file can only hold UTF-8", *key);
		json_append(document, *key, url ? json_string(url) : setting_json(setting, &settings));
	}
	return 0;
}

/* Finds what loading does not: network settings that contradict each other, and a misspelt system call. */
static int check_usable(const struct profile *profile, struct error *err)
{
	struct oci_config config = config_default();
	struct facts facts = { .sources = NEW_ARRAY(struct source_facts, config.mounts.count) };
	struct filters filters;
	struct policy policy;

	for (const struct setting *setting = setting_table; profile->hardened && setting->key; setting++)
		if (wall_refusal(&profile->settings, setting))
			return fail(err, EINVAL,
				    "no container could run under this profile, which refuses %s",
				    wall_refusal(&profile->settings, setting));
	profile_rewrite(profile, &config, &facts, &policy);
	FOR_EACH (change, policy.changes)
		if (change->kind == CHANGE_REFUSAL &&
		    (text_equal(change->setting, "network") || text_equal(change->setting, "inbound")))
			return fail(err, EINVAL,
				    "no container could run under this profile, which refuses %s",
				    change->text);
	return filters_compile(&config.linux_.seccomp, &policy.syscalls, &filters, err);
}

static int plan_file(struct profile_draft *draft, const struct arguments *arguments, struct error *err)
{
	struct installation plan = { 0 };
	struct profile base;
	const char *path;

	TRY(profile_new_path(draft->name, &path, err));
	TRY(choose_base(draft, option_value(arguments, "extends"), err));
	if (profile_load(draft->extends, &base, err) < 0)
		return fail_within(err, "cannot extend \"%.100s\"", draft->extends);

	struct json *document = profile_new_document(draft->extends);

	TRY(add_settings(&base, arguments, document, err));
	TRY(profile_load_draft(path, document, &draft->profile, err));
	TRY(check_usable(&draft->profile, err));
	LIST_APPEND(plan.edits,
		    (struct edit){ .path = path,
				   .after = document_print(document, JSON_PRETTY),
				   .is_secret = strchr(option_value(arguments, "proxy") ?: "", '@') });
	LIST_APPEND(draft->plans, plan);
	return 0;
}

static int plan_engine(struct profile_draft *draft, const struct engine *engine, struct error *err)
{
	struct installation plan = { .binary = draft->runtime, .new_profile = &draft->profile };
	bool may_register = engine->per_user || !host_rootless();
	struct error problem;
	const char *binary;

	if (install_find_binary(engine, &binary, &problem) < 0) {
		if (may_register)
			builder_format(
				&draft->notes,
				"Not registered with %s: %s. Mend that, then run: agentbox install %s\n",
				engine->name, problem.message, engine->name);
	} else if (binary && !may_register) {
		builder_format(
			&draft->notes,
			"Not registered with %s, which runs as root and does not read your profiles. To "
			"use the profile there, run this command as root.\n",
			engine->name);
	} else if (binary && !same_file(binary, draft->runtime)) {
		builder_format(&draft->notes,
			       "Not registered with %s, which runs another agentbox. Run: %s install %s\n",
			       engine->name, access(binary, X_OK) == 0 ? text_shell_word(binary) : "agentbox",
			       engine->name);
	} else if (binary) {
		if (install_plan(engine, false, &plan, err) < 0)
			return fail_within(err, "cannot register the profile with %s", engine->name);
		LIST_APPEND(draft->plans, plan);
	}

	const struct distribution *distribution = distribution_find(engine);

	if (may_register && distribution && distribution_knows_agentbox(distribution))
		builder_format(&draft->notes,
			       "Not registered with %s. For the lines to add, run: agentbox install %s\n",
			       distribution->name, engine->name);
	return 0;
}

/* NULL if it cannot be loaded. */
static const char *default_profile_text(void)
{
	struct profile profile;
	struct error ignored;

	return profile_load(DEFAULT_PROFILE, &profile, &ignored) < 0
		       ? NULL
		       : document_print(profile_to_json(&profile), 0);
}

static const char *describe(const struct profile_draft *draft, bool changed_default)
{
	struct builder out = { 0 };

	builder_format(&out, "Created the profile \"%s\", which extends \"%s\", in %s\n", draft->name,
		       draft->extends, draft->profile.file);
	if (changed_default)
		builder_format(&out,
			       "This changes the default profile, for every new container and sandbox that "
			       "chooses no other.\n");
	else if (strings_contain(profile_builtin_names(), draft->name))
		builder_format(&out, "It takes the place of the built-in profile \"%s\".\n", draft->name);
	if (!draft->profile.hardened)
		builder_format(&out, "It enforces nothing, and `agentbox install` registers only hardened "
				     "profiles.\n");
	else if (draft->plans.count == 1 && draft->notes.length == 0)
		builder_format(&out,
			       "No engine knows agentbox yet. To add one, run: agentbox install ENGINE\n");
	FOR_EACH (plan, draft->plans)
		if (plan->engine)
			builder_format(&out, "\n%s", install_describe(plan, false));
	if (draft->notes.length > 0)
		builder_format(&out, "\n%s", builder_text(&draft->notes));
	return builder_text(&out);
}

int profile_create(const char *runtime, const char *name, const struct arguments *arguments,
		   struct error *err)
{
	_cleanup_close_ int lock = install_lock();
	struct profile_draft draft = { .runtime = runtime, .name = name };
	const char *old_default = default_profile_text();

	(void)lock;
	TRY(plan_file(&draft, arguments, err));
	for (const struct engine *engine = engines; draft.profile.hardened && engine->name; engine++)
		TRY(plan_engine(&draft, engine, err));
	TRY(install_apply(draft.plans, err));

	bool changed_default =
		text_equal(name, DEFAULT_PROFILE) || !text_equal(old_default, default_profile_text());

	return print_text(describe(&draft, changed_default), err);
}
