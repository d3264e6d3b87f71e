/* From a command line to a command: the global options, the help, and the exit status. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/log.h"
#include "base/spelling.h"
#include "base/text.h"
#include "command/options.h"
#include "host/host.h"
#include "policy/config/names.h"
#include "sys/file.h"
#include "sys/sealed_copy.h"
#include "sys/stamp.h"

static const struct option global_options[] = {
	{ "profile", 0, "NAME|PATH",
	  "agent (the default), dev, service, strict, gvisor, microvm, wasm, oci, or your own" },
	{ "root", 0, "DIR", "where state is kept (default /run/agentbox, or under $XDG_RUNTIME_DIR)" },
	{ "log", 0, "FILE", "append diagnostics there" },
	{ "log-format", 0, "text|json", "the form of diagnostics" },
	{ "log-level", 0, "LEVEL", "error, warning (the default) or debug" },
	{ "debug", 0, NULL, "the same as --log-level debug" },
	{ "systemd-cgroup", 0, NULL, "the same as --cgroup-manager systemd" },
	CGROUP_MANAGER_OPTION,
	{ "rootless", 0, "true|false|auto", NULL },
	{ "criu", 0, "PATH", NULL },
	{ "version", 'v', NULL, "show the release" },
	{ "V", 0, NULL, NULL },
	{ 0 },
};

static const struct named_number log_formats[] = { { "text", false }, { "json", true }, { 0 } };
static const struct named_number rootless_modes[] = { { "auto" }, { "true" }, { "false" }, { 0 } };
static const struct named_number log_levels[] = {
	{ "error", LOG_LEVEL_ERROR },
	{ "warning", LOG_LEVEL_WARNING },
	{ "debug", LOG_LEVEL_DEBUG },
	{ 0 },
};
static const struct named_number cgroup_managers[] = {
	{ "systemd", CGROUP_CHOOSE_SYSTEMD },
	{ "cgroupfs", CGROUP_CHOOSE_FS },
	{ "disabled", CGROUP_CHOOSE_DISABLED },
	{ 0 },
};

/* `number` keeps its default if the option was not given. */
static int choose(const struct arguments *arguments, const char *name, const struct named_number *choices,
		  int *number, struct error *err)
{
	const char *value = option_value(arguments, name);

	return value ? name_to_number(choices, text_format("--%s", name), value, number, err) : 0;
}

static int open_log(const struct arguments *arguments, struct error *err)
{
	int json = false, level = option_given(arguments, "debug") ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING;
	const char *path = option_value(arguments, "log");
	int result = choose(arguments, "log-format", log_formats, &json, err)
			     ?: choose(arguments, "log-level", log_levels, &level, err);

	TRY(log_open(text_after(path, "file:") ?: path, json, (enum log_level)level, err));
	return result;
}

static int find_state_root(const char *given, const char **root, struct error *err)
{
	struct stat status;

	if (given && !*given)
		return fail(err, EINVAL, "--root: is empty");
	if (given)
		return path_from_cwd(given, root, err);
	*root = host_state_directory();
	/* The root of a user namespace may have a /run of its own, or see the host's. */
	if (!*root && geteuid() == 0 && (access("/run/agentbox", W_OK) == 0 || access("/run", W_OK) == 0))
		*root = "/run/agentbox";
	if (*root)
		return 0;
	/* Anyone could have made this one first. */
	*root = host_fallback_state_directory();
	if ((mkdir(*root, 0700) < 0 && errno != EEXIST) || lstat(*root, &status) < 0)
		return fail_errno(err, "cannot make %s; set XDG_RUNTIME_DIR or pass --root", *root);
	if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return fail(err, EPERM, "%s is not yours alone; set XDG_RUNTIME_DIR or pass --root", *root);
	return 0;
}

static int read_globals(const struct program *program, const struct arguments *arguments,
			struct globals *globals, struct error *err)
{
	int manager = option_given(arguments, "systemd-cgroup") ? CGROUP_CHOOSE_SYSTEMD : CGROUP_CHOOSE_AUTO;
	int rootless; /* checked only: whether the caller is privileged is a fact that we can see */

	TRY(choose(arguments, "cgroup-manager", cgroup_managers, &manager, err));
	TRY(choose(arguments, "rootless", rootless_modes, &rootless, err));
	globals->cgroup_choice = (enum cgroup_choice)manager;
	globals->profile = option_value(arguments, "profile") ?: program->profile;
	globals->runtime = program->runtime;
	/* A directory that we cannot write to ourselves would fail this run and every later one. */
	globals->umask = umask(0);
	umask(globals->umask & ~(mode_t)S_IRWXU);
	globals->state_root_given = option_given(arguments, "root");
	return find_state_root(option_value(arguments, "root"), &globals->state_root, err);
}

static const struct listed_command *find_listed(const char *name)
{
	for (const struct listed_command *listed = listed_commands; listed->name; listed++)
		if (text_equal(listed->name, name))
			return listed;
	return NULL;
}

static const struct command *find_command(const struct command *const *commands, const char *name)
{
	for (const struct command *const *command = commands; *command; command++)
		if (text_equal((*command)->name, name))
			return *command;
	return NULL;
}

static const struct option *options_of(const struct command *command)
{
	return command->make_options ? command->make_options() : command->options;
}

static int print_subcommands(const struct command *command, struct error *err)
{
	struct builder list = { 0 };

	for (const struct command *const *each = command->subcommands; *each; each++)
		builder_format(&list, "  %-10s %s\n", (*each)->name, (*each)->summary);
	return print_text(text_format("Usage: agentbox %s COMMAND [ARGUMENTS]\n\n%s\n\nCommands:\n%s",
				      command->name, find_listed(command->name)->summary,
				      builder_text(&list)),
			  err);
}

static int print_help(const struct command *command, struct error *err)
{
	struct builder list = { 0 };

	if (command && command->subcommands)
		return print_subcommands(command, err);
	if (command)
		return print_text(text_format("Usage: agentbox %s [OPTIONS] %s\n\n%s\n\nOptions:\n%s",
					      command->name, command->operands ?: "",
					      command->summary ?: find_listed(command->name)->summary,
					      options_help(options_of(command))),
				  err);
	for (const struct listed_command *each = listed_commands; each->name; each++)
		builder_format(&list, "  %-10s %s\n", each->name, each->summary);
	return print_text(
		text_format(
			"Usage: agentbox [OPTIONS] COMMAND [ARGUMENTS]\n\n"
			"An OCI runtime for code that AI agents write: hardened unless told otherwise.\n\n"
			"Commands:\n%s\nOptions:\n%s",
			builder_text(&list), options_help(global_options)),
		err);
}

/* Takes the subcommand's name off `words`. Without one, the command itself stays, for its help. */
static int choose_subcommand(const struct command **command, oci_strings *words, struct error *err)
{
	oci_strings asks_for_help = STRINGS("help", "-h", "--help"), names = { 0 };
	const struct command *parent = *command;

	if (words->count == 0 || strings_contain(asks_for_help, *words->items))
		return 0;

	const struct command *found = find_command(parent->subcommands, *words->items);

	for (const struct command *const *each = parent->subcommands; *each; each++)
		LIST_APPEND(names, (*each)->name);
	if (!found)
		return fail(err, EINVAL, "unknown command \"%s %.100s\"; the nearest is `%s %s` (see --help)",
			    parent->name, *words->items, parent->name, nearest_word(*words->items, names));

	struct command *named = arena_copy(found, sizeof(*found));

	named->name = text_format("%s %s", parent->name, found->name);
	*command = named;
	*words = (oci_strings){ .items = words->items + 1, .count = words->count - 1 };
	return 0;
}

static int run_command(const struct command *command, struct globals *globals, oci_strings words, char **argv,
		       struct error *err)
{
	struct arguments arguments = { 0 };
	int manager = (int)globals->cgroup_choice;

	if (command->subcommands)
		TRY(choose_subcommand(&command, &words, err));
	if (command->subcommands)
		return print_help(command, err);
	TRY(options_parse(options_of(command), words, command->options_end_at_operand, &arguments, err));
	if (option_given(&arguments, "help"))
		return print_help(command, err);
	if (arguments.operands.count < command->min_operands ||
	    arguments.operands.count > command->max_operands)
		return fail(err, EINVAL, "usage: agentbox %s [OPTIONS] %s", command->name,
			    command->operands ?: "");
	TRY(choose(&arguments, "cgroup-manager", cgroup_managers, &manager, err));
	globals->cgroup_choice = (enum cgroup_choice)manager;
	if (command->enters_container)
		TRY(seal_own_binary(argv, err));
	return command->run(globals, &arguments, err);
}

static int refuse_command(const char *name, oci_strings words, struct error *err)
{
	if (text_equal(words.items[0], "help") || strings_contain(words, "-h") ||
	    strings_contain(words, "--help"))
		return fail(err, EINVAL, "No help topic for '%s': `agentbox --help` lists the commands",
			    name);
	return fail(err, EINVAL, "unknown command \"%s\" (see --help)", name);
}

static int dispatch(const struct program *program, int argc, char **argv,
		    const struct listed_command **listed, struct error *err)
{
	oci_strings words = { .items = (const char **)argv + 1, .count = (size_t)argc - 1 };
	struct arguments arguments = { 0 };
	struct globals globals;
	/* Engines look for a bad flag's error in the log too. */
	int parsed = options_parse(global_options, words, 1, &arguments, err);

	TRY(open_log(&arguments, err));
	TRY(parsed);
	words = arguments.operands;
	/* Docker takes the last line that has the word "version". */
	if (option_given(&arguments, "version") || option_given(&arguments, "V"))
		return print_text("agentbox version " PACKAGE_VERSION "\ncommit: " BUILD_COMMIT
				  "\nspec: " OCI_VERSION "\n",
				  err);
	if (words.count == 0 || option_given(&arguments, "help"))
		return print_help(NULL, err);

	bool wants_help = text_equal(words.items[0], "help");
	const char *name = words.items[wants_help && words.count > 1];

	if (text_equal(name, "checkpoint") || text_equal(name, "restore"))
		return fail(err, ENOTSUP, "%s is not supported", name);
	*listed = find_listed(name);
	if (!*listed && !text_equal(name, "help"))
		return refuse_command(name, words, err);

	const struct command *command = find_command(program->commands, name);

	if (*listed && !command)
		return program->hand_over ? program->hand_over(argv, err)
					  : fail(err, EINVAL, "`%s` is a command of agentbox itself", name);
	if (wants_help || !command)
		return print_help(command, err);
	TRY(read_globals(program, &arguments, &globals, err));
	return run_command(command, &globals,
			   (oci_strings){ .items = words.items + 1, .count = words.count - 1 }, argv, err);
}

/* Otherwise a file that we open would become one of the container's standard streams. */
static bool open_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDWR) != fd)
			return false;
	return true;
}

int command_main(const struct program *program, int argc, char **argv)
{
	const struct listed_command *command = NULL;
	struct error err;

	if (argc < 1 || !open_standard_streams())
		return EXIT_FAILURE;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);

	int status = dispatch(program, argc, argv, &command, &err);

	if (status >= 0)
		return status;
	log_error("%s", err.message);
	return command && command->failure_status ? command->failure_status : EXIT_FAILURE;
}
