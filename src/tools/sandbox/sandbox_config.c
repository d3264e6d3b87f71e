/* From the options of `sandbox` to a config, which the profile then treats like any other. */
#include "tools/sandbox/sandbox_config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "policy/config/defaults.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct share {
	const char *source, *destination;
	bool writable;
	size_t position;
};
typedef OCI_LIST(struct share) shares;

/* Whether the way from a clean path to its real one goes through a link that lies in the workspace. */
static bool follows_link_in(const char *workspace, const char *path, const char *real)
{
	for (const char *rest = path; rest; rest = strchr(rest + 1, '/')) {
		const char *reached =
			path_real(rest == path ? "/" : text_copy_part(path, (size_t)(rest - path)));

		if (reached && path_within(reached, workspace))
			return !text_equal(path_clean(text_format("%s/%s", reached, rest)), real);
	}
	return false;
}

/* A destination is absolute, so only ":/" can start one, and even that may be part of the source's name. */
static int read_share(const char *option, const char *text, const struct share *workspace,
		      struct share *share, struct layout *layout, struct error *err)
{
	const char *split = access(text, F_OK) == 0 ? NULL : strstr(text, ":/");
	const char *given = split ? text_copy_part(text, (size_t)(split - text)) : text, *absolute;
	bool is_git = workspace && text_equal(given, ".git");

	if (is_git)
		given = text_format("%s/.git", workspace->source);
	share->source = path_real(given);
	if (!share->source)
		return fail_errno(err, "--%s %s", option, given);
	TRY(path_from_cwd(given, &absolute, err));
	if (workspace && follows_link_in(workspace->source, path_clean(absolute), share->source) &&
	    !(is_git && path_within(share->source, workspace->source)))
		LIST_APPEND(
			layout->links,
			(struct workspace_link){ .option = option, .given = given, .target = share->source });
	share->destination = path_clean(split ? split + 1 : absolute);
	if (!split && workspace && path_within(share->destination, workspace->source))
		share->destination = path_clean(text_format("%s/%s", workspace->destination,
							    share->destination + strlen(workspace->source)));
	return 0;
}

/*
 * Mounts .git read-only, because the host's git runs what its hooks, config and `commondir` name. As a mount
 * point, it cannot be renamed either.
 */
static int protect_git(const struct share *workspace, shares *all, struct layout *layout, struct error *err)
{
	struct share git = { .source = text_format("%s/.git", workspace->source),
			     .destination = path_clean(text_format("%s/.git", workspace->destination)) };
	struct stat status;

	FOR_EACH (share, *all)
		if (share->writable && text_equal(share->destination, git.destination))
			return 0;
	if (lstat(git.source, &status) < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0
							   : fail_errno(err, "cannot examine %s", git.source);
	if (S_ISLNK(status.st_mode))
		layout->linked_git = git.source;
	else
		LIST_APPEND(*all, git);
	return 0;
}

/* Parents first, so that they cover nothing. */
static int by_depth(const void *left, const void *right)
{
	const struct share *a = left, *b = right;
	size_t a_length = strlen(a->destination), b_length = strlen(b->destination);

	return a_length != b_length ? (a_length < b_length ? -1 : 1) : a->position < b->position ? -1 : 1;
}

static int add_shares(const struct sandbox_options *options, struct oci_config *config, struct layout *layout,
		      struct error *err)
{
	struct share workspace = { .writable = true }, *known = options->workspace ? &workspace : NULL;
	shares all = { 0 };

	if (known) {
		TRY(read_share("workspace", options->workspace, NULL, &workspace, layout, err));
		LIST_APPEND(all, workspace);
		config->process.cwd = workspace.destination;
	}
	for (size_t i = 0; i < options->writable.count + options->readonly.count; i++) {
		struct share share = { .writable = i < options->writable.count, .position = i + 1 };
		const char *text = share.writable ? options->writable.items[i]
						  : options->readonly.items[i - options->writable.count];

		TRY(read_share(share.writable ? "rw" : "ro", text, known, &share, layout, err));
		LIST_APPEND(all, share);
	}
	if (known)
		TRY(protect_git(known, &all, layout, err));
	if (all.items)
		qsort(all.items, all.count, sizeof(*all.items), by_depth);
	FOR_EACH (share, all)
		layout_add_bind(config, share->source, share->destination, share->writable);
	return 0;
}

static bool is_visible(const struct oci_config *config, const char *host_path)
{
	FOR_EACH (mount, config->mounts)
		if (text_equal(mount->type, "bind") && path_within(host_path, mount->destination))
			return true;
	return false;
}

/* So that `--ro ~/.pyenv` is all it takes: the caller's PATH, less what is not there. */
static const char *search_path(const struct oci_config *config)
{
	oci_strings host = strings_split(getenv("PATH") ?: "", ":"), usual = strings_split(SYSTEM_PATH, ":"),
		    kept = { 0 };

	FOR_EACH (directory, host)
		if (**directory == '/' && !strings_contain(usual, *directory) &&
		    is_visible(config, path_clean(*directory)))
			LIST_APPEND(kept, *directory);
	LIST_APPEND(kept, SYSTEM_PATH);
	return strings_join(kept, ":");
}

static int set_environment(const struct sandbox_options *options, struct oci_config *config,
			   struct error *err)
{
	oci_strings env = { 0 };

	LIST_APPEND(env, text_format("PATH=%s", search_path(config)));
	if (!options->image)
		LIST_APPEND(env, "HOME=/tmp");
	for (char **entry = environ; *entry; entry++)
		if (text_after(*entry, "TERM=") || text_after(*entry, "LANG=") ||
		    text_after(*entry, "LANGUAGE=") || (text_after(*entry, "LC_") && strchr(*entry, '=')))
			LIST_APPEND(env, *entry);
	FOR_EACH (entry, options->env) {
		const char *inherited = getenv(*entry);

		if (**entry == '=' || **entry == '\0')
			return fail(err, EINVAL, "--env: expected NAME or NAME=VALUE");
		if (strchr(*entry, '='))
			LIST_APPEND(env, *entry);
		else if (inherited)
			LIST_APPEND(env, text_format("%s=%s", *entry, inherited));
	}
	config->process.env = env;
	return 0;
}

static void remove_network_namespace(struct oci_config *config)
{
	size_t kept = 0;

	FOR_EACH (entry, config->linux_.namespaces)
		if (!text_equal(entry->type, "network"))
			config->linux_.namespaces.items[kept++] = *entry;
	config->linux_.namespaces.count = kept;
}

int layout_make(const struct sandbox_options *options, struct oci_config *config, struct layout *layout,
		struct error *err)
{
	const struct settings *settings = &options->profile->settings;

	*config = config_default();
	config->hostname = "sandbox";
	config->root.readonly = false; /* the profile decides; the image is never written to in any case */
	config->process = (struct oci_process){
		.set = true,
		.user = { .set = true, .uid = geteuid(), .gid = geteuid() == 0 ? 0 : getegid() },
		.args = options->command,
		.cwd = "/tmp",
		.capabilities = { .set = true,
				  .bounding = settings->capabilities,
				  .effective = settings->capabilities,
				  .permitted = settings->capabilities },
	};
	FOR_EACH (mount, config->mounts)
		if (text_equal(mount->destination, "/dev/shm"))
			mount->options = strings_split("nosuid noexec nodev mode=1777 size=512m", " ");
	if (geteuid() != 0)
		config_make_rootless(config, geteuid(), getegid());
	if (settings->network == NETWORK_ENGINE)
		remove_network_namespace(config);

	/* An empty root is mounted on the state directory, which the profile keeps out of every volume. */
	layout->root = (struct root_recipe){ .kind = options->image ? ROOT_OVERLAY : ROOT_EMPTY };
	TRY(path_from_cwd(options->image ?: options->state_root, &config->root.path, err));
	if (!options->image)
		TRY(layout_add_system(config, &layout->root, settings->network == NETWORK_ENGINE, err));
	TRY(add_shares(options, config, layout, err));
	return set_environment(options, config, err);
}

/* Interpreters keep their libraries beside their bin or shims, but some of those neighbours hold secrets. */
static const char *installation_of(const char *program)
{
	const char *directory = path_clean(text_format("%s/..", program));
	const char *parent = path_clean(text_format("%s/..", directory));
	bool has_siblings = text_ends_with(directory, "/bin") || text_ends_with(directory, "/shims");

	if (!has_siblings || text_equal(parent, "/") ||
	    text_equal(parent, path_clean(getenv("HOME") ?: "/")) || text_ends_with(parent, "/.local") ||
	    text_ends_with(parent, "/.cargo"))
		return directory;
	return parent;
}

const char *layout_suggest_mount(const struct oci_config *config, const char *command)
{
	oci_strings directories = strings_split(strchr(command, '/') ? "." : getenv("PATH") ?: "", ":");

	FOR_EACH (directory, directories) {
		const char *path = path_absolute(*directory, command), *real = path_real(path);
		struct error ignored;

		if (!real || access(real, X_OK) < 0 || path_from_cwd(path, &path, &ignored) < 0)
			continue;
		if (command[0] != '/' && strchr(command, '/'))
			return "-w .";

		const char *missing = is_visible(config, path_clean(path)) ? real : path_clean(path);

		return is_visible(config, missing) ? NULL : text_format("--ro %s", installation_of(missing));
	}
	return NULL;
}
