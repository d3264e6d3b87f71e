/* agentbox: the runtime. It has runc's commands, and hands the others to the tools. */
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "cli/sandbox_builder.h"
#include "command/command.h"
#include "policy/profile/profile.h"
#include "protocol/sandbox_messages.h"
#include "sys/file.h"
#include "sys/helper_files.h"
#include "sys/sealed_copy.h"
#include "sys/stamp.h"

PROGRAM_STAMP("runtime");

extern const struct command command_run, command_create, command_start, command_exec, command_kill,
	command_delete, command_pause, command_resume, command_update, command_state, command_list,
	command_ps, command_events, command_spec, command_features;

static const struct command *const commands[] = {
	&command_run,    &command_create, &command_start,    &command_exec,  &command_kill, &command_delete,
	&command_pause,  &command_resume, &command_update,   &command_state, &command_list, &command_ps,
	&command_events, &command_spec,   &command_features, NULL,
};

/* agentbox-NAME selects the profile NAME. */
static const char *profile_in_name(const char *called_as)
{
	return text_after(basename(called_as), "agentbox-");
}

/*
 * The tools are the user's own command and not a helper, so they keep the environment and the descriptors.
 * Their argv[0] is our path, by which they start us.
 */
static int run_tools(char **argv, struct error *err)
{
	_cleanup_close_ int tools = -1;
	oci_strings words = { 0 };
	const char *own_path;

	TRY(helper_open("tools", &tools, err));
	TRY(own_binary_path(&own_path, err));
	LIST_APPEND(words, own_path);
	if (profile_in_name(argv[0]))
		LIST_APPEND(words, text_format("--profile=%s", profile_in_name(argv[0])));
	while (*++argv)
		LIST_APPEND(words, *argv);
	fexecve(tools, strings_to_vector(words), environ);
	return fail_errno(err, "cannot run agentbox's tools");
}

int main(int argc, char **argv)
{
	if (argc == 2 && text_equal(argv[1], SANDBOX_BUILDER_ARGUMENT))
		return sandbox_builder_main();

	struct program program = {
		.commands = commands,
		.profile = (argc > 0 ? profile_in_name(argv[0]) : NULL) ?: DEFAULT_PROFILE,
		.hand_over = run_tools,
	};

	return command_main(&program, argc, argv);
}
