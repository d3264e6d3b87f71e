/* Advice on the files that a failed command could not see, and the repository that it could not change. */
#include "tools/sandbox/advice.h"

#include <string.h>

#include "base/list.h"
#include "tools/sandbox/host_files.h"
#include "tools/sandbox/script.h"

#define GIT_WRITERS                                                                                          \
	"add am bisect branch checkout cherry-pick commit config fetch gc merge mv notes pull rebase reset " \
	"restore revert rm stash submodule switch tag update-index update-ref worktree"

/* `add` in `git -C dir add`. NULL unless the command is git. */
static const char *git_subcommand(oci_strings words)
{
	if (!text_equal(basename(*words.items), "git"))
		return NULL;
	for (size_t i = 1; i < words.count; i++)
		if (text_equal(words.items[i], "-C") || text_equal(words.items[i], "-c"))
			i++;
		else if (*words.items[i] != '-')
			return words.items[i];
	return NULL;
}

static void advise_on_git(const struct sandbox_config *made, simple_commands commands, oci_strings *advice)
{
	oci_strings writers = strings_split(GIT_WRITERS, " ");
	const char *any = NULL, *writer = NULL;

	FOR_EACH (command, commands) {
		const char *subcommand = git_subcommand(command->words);

		any = any ?: subcommand;
		writer = writer ?: strings_contain(writers, subcommand) ? subcommand : NULL;
	}
	if (any && made->git_is_unknown)
		LIST_APPEND(*advice, "the workspace's .git leads to a directory that is not mounted, since "
				     "it does not name this workspace in turn; if you have moved the "
				     "worktree, run `git worktree repair` in it");
	else if (writer && made->git_is_readonly && made->view.workspace.writable)
		LIST_APPEND(*advice,
			    text_format("`git %s` cannot write to .git, whose hooks and config your own git "
					"would run; use a box (`agentbox box new -w .`), which has a .git of "
					"its own, or to "
					"accept that risk, add --rw .git",
					writer));
}

/* A word that names a file in the caller's directory, or NULL. */
static const char *file_argument(simple_commands commands)
{
	FOR_EACH (command, commands)
		for (size_t i = 1; i < command->words.count && !command->other_directory; i++) {
			const char *word = command->words.items[i];

			if (*word != '/' && !text_after(word, "..") && access(word, F_OK) == 0)
				return word;
		}
	return NULL;
}

void advise_on_workspace(const struct sandbox_options *options, const struct sandbox_config *made,
			 oci_strings *advice)
{
	simple_commands commands = script_commands(options->command);

	advise_on_git(made, commands, advice);
	FOR_EACH (line, *advice)
		if (strstr(*line, " add -w ."))
			return;

	const char *file = made->view.workspace.source || options->image ? NULL : file_argument(commands);

	if (file && !host_directory_holds_home(path_real(".")))
		LIST_APPEND(*advice,
			    text_format("%s is in your directory, but the command ran in an empty one; to "
					"run it in yours, add -w .",
					advice_path(file)));
}
