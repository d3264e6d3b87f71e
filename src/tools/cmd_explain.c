/* explain: what the profile does to a bundle, or did to a container. */
#include <ctype.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "command/command.h"
#include "host/profile_files.h"
#include "linux/seccomp/filter.h"
#include "policy/score.h"
#include "runtime/decide.h"
#include "tools/explain_wall.h"
#include "tools/find_container.h"

static int explain_bundle(const struct globals *globals, const char *bundle, struct policy *policy,
			  struct error *err)
{
	struct oci_config config = { 0 };
	struct decision decision;
	struct filters filters;
	struct profile profile;
	const char *directory = path_real(bundle);

	if (!directory)
		return fail_errno(err, "cannot open the bundle %s", bundle);
	TRY(profile_load(globals->profile, &profile, err));
	TRY(file_load(AT_FDCWD, text_format("%s/config.json", directory), &oci_config_schema, &config, err));

	struct decision_request request = {
		.state_root = globals->state_root,
		.id = text_format("explain-%d", getpid()),
		.bundle = directory,
		.config = &config,
		.profile = &profile,
		.cgroup_choice = globals->cgroup_choice,
		.explain_only = true,
	};

	TRY(policy_decide(&request, &decision, err));
	FOR_EACH_IN_ARRAY (fd, decision.joined)
		fd_close(fd);
	/* Only compiling finds a misspelt name in "allow-syscalls". */
	TRY(filters_compile(&config.linux_.seccomp, &decision.policy.syscalls, &filters, err));
	*policy = decision.policy;
	return 0;
}

static int explain_container(const struct globals *globals, const char *id, struct policy *policy,
			     struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;

	TRY(container_search(globals, id, &container, err));
	return container_load_policy(&container, policy, err);
}

/* A config's text must not add lines or drive the terminal. */
static void add_printable(struct builder *out, const char *text)
{
	for (; *text; text++)
		if (iscntrl((unsigned char)*text))
			builder_format(out, "\\x%02x", (unsigned char)*text);
		else
			builder_add(out, text, 1);
}

static void add_section(struct builder *out, change_list changes, enum change_kind kind, const char *heading)
{
	FOR_EACH (change, changes) {
		if (change->kind != kind)
			continue;
		if (heading)
			builder_format(out, "\n%s:\n", heading);
		heading = NULL;
		builder_format(out, "  %-15s ", change->setting ?: "-");
		add_printable(out, change->text);
		builder_format(out, "\n");
	}
}

static void add_score(struct builder *out, const struct policy *policy)
{
	unsigned weaknesses = policy_weaknesses(policy);

	builder_format(out, "\nScore, of 100:\n");
	FOR_EACH_SCORE_PART (part) {
		struct score_advice advice = score_advise(policy, part);

		builder_format(out, "  %-15s %3u", score_headings[part].name, score_of(weaknesses, part));
		if (advice.gain > 0) {
			builder_format(out, "   +%u if you ", advice.gain);
			add_printable(out, advice.text);
		}
		builder_format(out, "\n");
	}
}

static struct json *advice_as_json(struct score_advice advice)
{
	if (advice.gain == 0)
		return json_new(JSON_NULL);

	struct json *object = json_new(JSON_OBJECT);

	json_append(object, "gain", json_int(advice.gain));
	json_append(object, "text", json_string(advice.text));

	struct json *settings = json_append(object, "settings", json_new(JSON_OBJECT));

	FOR_EACH (setting, advice.settings)
		json_append(settings, setting->key, json_string(setting->value));
	return object;
}

static void append_score(struct json *document, const struct policy *policy)
{
	unsigned weaknesses = policy_weaknesses(policy);
	struct json *score = json_append(document, "score", json_new(JSON_OBJECT)),
		    *advice = json_append(document, "advice", json_new(JSON_OBJECT));

	FOR_EACH_SCORE_PART (part) {
		json_append(score, score_headings[part].key, json_int(score_of(weaknesses, part)));
		json_append(advice, score_headings[part].key, advice_as_json(score_advise(policy, part)));
	}
}

static const char *as_text(const struct policy *policy, bool refused)
{
	const struct profile *profile = policy->profile;
	struct builder out = { 0 };

	builder_format(&out, "Profile \"");
	add_printable(&out, profile->name);
	builder_format(&out, "\" %s.\n",
		       refused             ? "refuses this config"
		       : profile->hardened ? "accepts this config"
					   : "changes nothing");
	if (profile->annotated.count > 0)
		builder_format(&out, "\nSet by annotations:\n");
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (strings_contain(profile->annotated, setting->key)) {
			builder_format(&out, "  %-15s ", setting->key);
			add_printable(&out, setting_text(setting, &profile->settings));
			builder_format(&out, "\n");
		}
	add_section(&out, policy->changes, CHANGE_REFUSAL, "Refused");
	add_section(&out, policy->changes, CHANGE_REWRITE, "Changed");
	add_section(&out, policy->changes, CHANGE_NOTE, "Notes");
	builder_format(&out, "%s", wall_as_text(policy));
	add_score(&out, policy);
	return builder_text(&out);
}

static struct json *as_json(const struct policy *policy, bool refused, bool with_config)
{
	struct json *document = json_new(JSON_OBJECT);

	json_append(document, "version", json_int(1));
	json_append(document, "profile", profile_to_json(policy->profile));
	json_append(document, "refused", json_bool(refused));
	json_append(document, "changes", changes_to_json(policy->changes));
	json_append(document, "isolation", wall_as_json(policy));
	append_score(document, policy);
	if (with_config)
		json_append(document, "config",
			    refused ? json_new(JSON_NULL)
				    : document_encode(&oci_config_schema, &policy->config));
	return document;
}

static int run_explain(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	const char *bundle = option_value(arguments, "bundle");
	bool with_config = option_given(arguments, "config");
	struct policy policy = { 0 };
	struct error refusal;

	if (arguments->operands.count > 0 && bundle)
		return fail(err, EINVAL, "explain takes a bundle or a container's id, not both");
	if (arguments->operands.count > 0)
		TRY(explain_container(globals, arguments->operands.items[0], &policy, err));
	else
		TRY(explain_bundle(globals, bundle ?: ".", &policy, err));

	bool refused = policy_check(&policy, &refusal) < 0;

	if (option_given(arguments, "json"))
		TRY(print_json(as_json(&policy, refused, with_config), JSON_PRETTY, err));
	else if (with_config && refused)
		return fail(err, EPERM, "%s", refusal.message);
	else if (with_config)
		TRY(print_json(document_encode(&oci_config_schema, &policy.config), JSON_PRETTY, err));
	else
		TRY(print_text(as_text(&policy, refused), err));
	return refused;
}

const struct command command_explain = {
	.name = "explain",
	.operands = "[ID]",
	.options =
		(const struct option[]){
			{ "bundle", 'b', "DIR", "explain this bundle (default: the current directory)" },
			{ "json", 0, NULL, "print JSON" },
			{ "config", 0, NULL, "print the resulting config.json" },
			{ 0 },
		},
	.max_operands = 1,
	.run = run_explain,
};
