/* Advice on programs that the caller's shell would run, and the sandbox lacks or has in another version. */
#include "tools/sandbox/advice.h"

#include <string.h>

#include "base/list.h"
#include "tools/sandbox/host_files.h"
#include "tools/sandbox/programs.h"

#define MOST_MOUNTS 6
#define MOST_LINES 4 /* each costs a search for the toolchains */

static struct trail follow(const struct sandbox_config *made, const struct needed_program *program)
{
	return program_follow(&made->view, env_get(made->config.process.env, "PATH"), program);
}

static bool is_the_callers(const struct sandbox_config *made, const struct needed_program *program)
{
	const char *inside = follow(made, program).host;

	/* A path names what it names. Only a search can end at another program. */
	return inside && (strchr(program->name, '/') || host_files_are_same(inside, program->host));
}

/* The first that a command of this name would lack, or NULL. */
static const struct needed_program *first_lacking(const struct sandbox_config *made, const char *name)
{
	needed_programs programs = programs_of_command(&made->view, (oci_strings)STRINGS(name));

	FOR_EACH (program, programs)
		if (!is_the_callers(made, program))
			return program;
	return NULL;
}

/* Interpreters keep their libraries beside their bin or shims, but some of those neighbours hold secrets. */
static const char *directory_to_mount(const char *program)
{
	const char *directory = path_parent(program), *parent = path_parent(directory);
	bool has_siblings = text_ends_with(directory, "/bin") || text_ends_with(directory, "/shims");

	if (path_within(host_home(), directory))
		return program;
	if (!has_siblings || path_within(host_home(), parent) || text_ends_with(parent, "/.local") ||
	    text_ends_with(parent, "/.cargo"))
		return directory;
	return parent;
}

struct remedy {
	struct sandbox_options options;
	struct sandbox_config made; /* what those options give */
	oci_strings flags;
	bool planted; /* a path among the flags came from the workspace */
};

static bool try_remedy(struct remedy *remedy)
{
	struct error ignored;

	return sandbox_config_make(&remedy->options, &remedy->made, &ignored) == 0 &&
	       remedy->made.layout.links.count == 0;
}

static bool add_mount(struct remedy *remedy, const struct needed_program *lacking)
{
	const struct view *view = &remedy->made.view;
	const char *path = strchr(lacking->name, '/') ? lacking->name : lacking->host;
	struct trail trail = program_follow(view, "", &(struct needed_program){ .name = path });

	if (!trail.missing || !host_file_is_program(trail.missing))
		return false;

	const char *mount = directory_to_mount(trail.missing);

	if (!advice_can_show(mount))
		return false;
	remedy->planted |= trail.planted || lacking->planted;
	/* Without a destination, a part of the workspace would follow it to its new place. */
	if (view->workspace.source && path_within(mount, view->workspace.source))
		mount = text_format("%s:%s", mount, mount);
	LIST_UNSHARE(remedy->options.readonly);
	LIST_APPEND(remedy->options.readonly, mount);
	LIST_APPEND(remedy->flags, text_format("--ro %s", text_shell_word(mount)));
	return try_remedy(remedy);
}

/* Only flags that have been tried on the sandbox's view are advised. */
static bool find_remedy(const char *name, struct remedy *remedy)
{
	if (strchr(name, '/') && *name != '/' && remedy->options.workspaces.count == 0) {
		remedy->options.workspaces = strings_split(".", " ");
		LIST_APPEND(remedy->flags, "-w .");
		if (host_directory_holds_home(path_real(".")) || !try_remedy(remedy))
			return false;
	}

	struct remedy with_tools = *remedy;

	with_tools.options.tools = true;
	if (first_lacking(&remedy->made, name) && !remedy->options.tools && try_remedy(&with_tools) &&
	    !first_lacking(&with_tools.made, name)) {
		*remedy = with_tools;
		LIST_APPEND(remedy->flags, "--tools");
	}
	for (int mounts = 0; first_lacking(&remedy->made, name); mounts++)
		if (mounts == MOST_MOUNTS || !add_mount(remedy, first_lacking(&remedy->made, name)))
			return false;
	return true;
}

/* The end of a line about the program `name`, or an empty text if no flag brings it in. */
static const char *remedy_for(const struct sandbox_options *options, const struct sandbox_config *made,
			      const char *name)
{
	struct remedy remedy = { .options = *options, .made = *made };

	if (!find_remedy(name, &remedy))
		return "";
	if (remedy.planted)
		return text_format("; its path comes from the workspace, where a command may have written "
				   "it, so only if you trust it, add %s",
				   strings_join(remedy.flags, " "));
	return text_format("; to run it, add %s", strings_join(remedy.flags, " "));
}

void advise_on_programs(const struct sandbox_options *options, struct sandbox_config *made,
			oci_strings *advice)
{
	needed_programs programs = programs_of_command(&made->view, options->command);
	bool own_path = env_get(options->env, "PATH");
	const char *command = NULL;
	int lines = 0;

	FOR_EACH (program, programs) {
		command = program->is_interpreter ? command : program->name;
		/* An image has its own programs, and so has a caller who sets PATH. */
		if (options->image || !command || lines == MOST_LINES || is_the_callers(made, program) ||
		    (own_path && !strchr(program->name, '/')))
			continue;

		const char *other = follow(made, program).host, *remedy = remedy_for(options, made, command);
		const char *subject = program->is_interpreter
					      ? text_format("%s, the interpreter of %s,",
							    advice_path(program->name), advice_path(command))
					      : advice_path(command);
		const char *line =
			other ? text_format("%s is %s in the sandbox, and %s for you%s", subject,
					    advice_path(other), advice_path(program->host), remedy)
			      : text_format("%s is on the host, but not in the sandbox%s", subject, remedy);

		if (other)
			sandbox_config_warn(made, "other-program", line);
		if (*remedy)
			LIST_APPEND(*advice, line);
		command = NULL;
		lines++;
	}
}
