/* explain: what the profile does to a bundle, or did to a container. */
#include <ctype.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "command/command.h"
#include "linux/seccomp/filter.h"
#include "runtime/decide.h"

struct explanation {
	struct profile profile;
	struct oci_config config;
	change_list changes;
};

static int explain_bundle(const struct globals *globals, const char *bundle, struct explanation *explanation,
			  struct error *err)
{
	struct oci_config config = { 0 };
	struct resolved resolved;
	struct filters filters;
	struct profile profile;
	const char *directory = path_real(bundle);

	if (!directory)
		return fail_errno(err, "cannot open the bundle %s", bundle);
	TRY(profile_load(globals->profile, &profile, err));
	TRY(file_load(AT_FDCWD, text_format("%s/config.json", directory), &oci_config_schema, &config, err));

	struct resolve_request request = {
		.state_root = globals->state_root,
		.id = text_format("explain-%d", getpid()),
		.bundle = directory,
		.config = &config,
		.profile = &profile,
		.cgroup_choice = globals->cgroup_choice,
		.explain_only = true,
	};

	TRY(resolve(&request, &resolved, err));
	FOR_EACH_IN_ARRAY (fd, resolved.joined)
		fd_close(fd);
	/* Only compiling finds a misspelt name in "allow-syscalls". */
	TRY(filters_compile(&config.linux_.seccomp, &resolved.rewritten.policy.syscalls, &filters, err));
	*explanation = (struct explanation){ resolved.profile, resolved.rewritten.config,
					     resolved.rewritten.changes };
	return 0;
}

static int explain_container(const struct globals *globals, const char *id, struct explanation *explanation,
			     struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;

	TRY(container_open(globals->state_root, id, CONTAINER_READ, &container, err));
	TRY(profile_from_json(container.state.profile, &explanation->profile, err));
	TRY(changes_from_json(container.state.changes, &explanation->changes, err));
	return container_load_config(&container, &explanation->config, err);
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

static const char *as_text(const struct explanation *explanation, bool refused)
{
	const struct profile *profile = &explanation->profile;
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
	add_section(&out, explanation->changes, CHANGE_REFUSAL, "Refused");
	add_section(&out, explanation->changes, CHANGE_REWRITE, "Changed");
	add_section(&out, explanation->changes, CHANGE_NOTE, "Notes");
	return builder_text(&out);
}

static struct json *as_json(const struct explanation *explanation, bool refused, bool with_config)
{
	struct json *document = json_new(JSON_OBJECT);

	json_append(document, "version", json_int(1));
	json_append(document, "profile", profile_to_json(&explanation->profile));
	json_append(document, "refused", json_bool(refused));
	json_append(document, "changes", changes_to_json(explanation->changes));
	if (with_config)
		json_append(document, "config",
			    refused ? json_new(JSON_NULL)
				    : document_encode(&oci_config_schema, &explanation->config));
	return document;
}

static int run_explain(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	const char *bundle = option_value(arguments, "bundle");
	bool with_config = option_given(arguments, "config");
	struct explanation explanation = { 0 };
	struct error refusal;

	if (arguments->operands.count > 0 && bundle)
		return fail(err, EINVAL, "explain takes a bundle or a container's id, not both");
	if (arguments->operands.count > 0)
		TRY(explain_container(globals, arguments->operands.items[0], &explanation, err));
	else
		TRY(explain_bundle(globals, bundle ?: ".", &explanation, err));

	bool refused = changes_check(&explanation.profile, explanation.changes, &refusal) < 0;

	if (option_given(arguments, "json"))
		TRY(print_json(as_json(&explanation, refused, with_config), JSON_PRETTY, err));
	else if (with_config && refused)
		return fail(err, EPERM, "%s", refusal.message);
	else if (with_config)
		TRY(print_json(document_encode(&oci_config_schema, &explanation.config), JSON_PRETTY, err));
	else
		TRY(print_text(as_text(&explanation, refused), err));
	return refused;
}

const struct command command_explain = {
	.name = "explain",
	.operands = "[ID]",
	.summary = "Show what the profile changes and refuses in a bundle or a container",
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
