/* The options -w, --rw and --ro. */
#include "tools/sandbox/sandbox_config.h"

#include <string.h>

#include "base/list.h"
#include "tools/sandbox/host_files.h"

/* The end of Docker's spelling, as in DIR:/work:ro. Docker Desktop's hints mean nothing on Linux. */
static int read_mode(const char *option, const char *text, const char *mode, struct share *share,
		     struct error *err)
{
	oci_strings hints = STRINGS("cached", "consistent", "delegated"), words = strings_split(mode, ",");

	FOR_EACH (word, words) {
		bool writable = text_equal(*word, "rw");

		if (strings_contain(hints, *word))
			continue;
		if (!writable && !text_equal(*word, "ro") && !text_equal(*word, "readonly"))
			return fail(err, EINVAL, "--%s %s: expected ro or rw after the colon, got \"%s\"",
				    option, text, *word);
		if (writable != share->writable && (writable || text_equal(option, "rw")))
			return fail(err, EINVAL, "--%s %s: it cannot be both read-only and writable", option,
				    text);
		share->writable = writable;
	}
	return 0;
}

/*
 * Splits SRC[:DEST][:MODE]. A colon is part of the source's name only if nothing has the shorter name.
 * Otherwise a command could leave a link called ".:ro" in the workspace, and have its target mounted.
 */
static int split_share(const char *option, const char *text, struct share *share, struct error *err)
{
	const char *place = strstr(text, ":/"), *mode = strrchr(text, ':');

	mode = mode && !strchr(mode, '/') ? mode : text + strlen(text);
	share->source = text_copy_part(text, (size_t)((place ?: mode) - text));
	if (access(share->source, F_OK) < 0 && (!place || access(text, F_OK) == 0)) {
		share->source = text;
		return 0;
	}
	if (place)
		share->destination = path_clean(text_copy_part(place + 1, (size_t)(mode - place - 1)));
	return *mode ? read_mode(option, text, mode + 1, share, err) : 0;
}

static bool follows_link_in(const struct share *workspace, const char *path)
{
	struct view host = view_of_host((oci_strings)STRINGS(workspace->source));

	return view_follow(&host, path).planted;
}

static int add_share(const char *option, const char *text, struct share *share, struct sandbox_config *made,
		     struct error *err)
{
	const struct share *workspace = made->view.workspace.source ? &made->view.workspace : NULL;
	const char *absolute;

	*share = (struct share){ .writable = !text_equal(option, "ro") };
	TRY(split_share(option, text, share, err));

	bool is_git = workspace && text_equal(share->source, ".git");
	const char *given = is_git ? text_format("%s/.git", workspace->source) : share->source;

	share->source = path_real(given);
	if (!share->source)
		return fail_errno(err, "--%s %s", option, given);
	TRY(path_from_cwd(given, &absolute, err));
	if (workspace && follows_link_in(workspace, absolute) &&
	    !(is_git && path_within(share->source, workspace->source)))
		LIST_APPEND(
			made->layout.links,
			(struct workspace_link){ .option = option, .given = given, .target = share->source });
	if (!share->destination && workspace)
		share->destination =
			path_moved(path_clean(absolute), workspace->source, workspace->destination);
	share->destination = share->destination ?: path_clean(absolute);
	view_add(&made->view, *share);
	return 0;
}

int share_options(const struct sandbox_options *options, struct sandbox_config *made, struct error *err)
{
	const struct share *workspace = &made->view.workspace;
	bool git_is_writable = false;
	struct share share;

	FOR_EACH (text, options->workspaces)
		if (!text_equal(*text, *options->workspaces.items))
			return fail(err, EINVAL,
				    "--workspace: there can be only one; give %s with --rw instead", *text);
	if (options->workspaces.count > 0) {
		TRY(add_share("workspace", *options->workspaces.items, &share, made, err));
		made->view.workspace = share;
	}

	/* Even if it is not writable now. With no workspace, the caller's directory may have been one. */
	const char *worked_in = workspace->source ?: path_real(".");

	if (!worked_in && !path_is_absent(negative_errno()))
		return fail_errno(err, "cannot find the working directory");
	if (workspace->source || !host_directory_holds_home(worked_in))
		LIST_APPEND(made->view.untrusted, worked_in);
	FOR_EACH (text, options->writable) {
		TRY(add_share("rw", *text, &share, made, err));
		git_is_writable |=
			workspace->source &&
			text_equal(share.destination, path_moved("/.git", "/", workspace->destination));
	}
	FOR_EACH (text, options->readonly)
		TRY(add_share("ro", *text, &share, made, err));
	if (options->is_box && workspace->writable && !git_is_writable) {
		share_git_for_box(made);
		return 0;
	}
	return workspace->source ? share_git(made, git_is_writable, err) : 0;
}
