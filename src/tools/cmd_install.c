/* install: makes an engine know agentbox. It restarts nothing. */
#include "base/list.h"
#include "base/text.h"
#include "command/command.h"
#include "tools/install/install.h"

static void describe_edit(const struct edit *edit, bool dry_run, struct builder *out)
{
	const char *verb = edit->after ? dry_run ? "Would write" : "Wrote"
			   : dry_run   ? "Would remove"
				       : "Removed";

	builder_format(out, "%s %s", verb, edit->path);
	if (edit->back_up)
		builder_format(out, " (backup: %s" BACKUP_SUFFIX ")", edit->path);
	if (dry_run && edit->after)
		builder_format(out, ":\n\n%s", edit->after);
	builder_format(out, "\n");
}

static const char *describe(const struct installation *plan, const char *engine, bool dry_run)
{
	struct builder out = { 0 };
	oci_strings names = { 0 };

	FOR_EACH (link, plan->links)
		if (link->target)
			builder_format(&out, "%s %s to %s\n", dry_run ? "Would link" : "Linked", link->path,
				       link->target);
		else
			builder_format(&out, "%s %s\n", dry_run ? "Would remove" : "Removed", link->path);
	FOR_EACH (edit, plan->edits)
		describe_edit(edit, dry_run, &out);
	if (out.length == 0)
		builder_format(&out, "Nothing to change.\n");
	FOR_EACH (note, plan->notes)
		builder_format(&out, "%s\n", *note);

	FOR_EACH (runtime, plan->runtimes)
		LIST_APPEND(names, runtime->name);
	if (names.count > 0)
		builder_format(&out, "Runtimes for %s: %s\n", engine, strings_join(names, ", "));
	if (plan->reload && plan->edits.count > 0)
		builder_format(&out, "%s: %s\n", dry_run ? "You would then run" : "Now run", plan->reload);
	return builder_text(&out);
}

static int run_install(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	const char *engine = arguments->operands.items[0];
	bool dry_run = option_given(arguments, "dry-run");
	struct installation plan = { .binary = globals->runtime };

	TRY(install_plan(engine, option_given(arguments, "remove"), &plan, err));
	if (!dry_run)
		TRY(install_apply(&plan, err));
	return print_text(describe(&plan, engine, dry_run), err);
}

const struct command command_install = {
	.name = "install",
	.operands = "docker|podman|containerd|crio",
	.options =
		(const struct option[]){
			{ "dry-run", 0, NULL, "show what would be written, and change nothing" },
			{ "remove", 0, NULL, "undo the registration" },
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = run_install,
};
