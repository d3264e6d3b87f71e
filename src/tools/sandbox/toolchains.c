/* --tools: the toolchains that the caller's PATH uses, read-only and without their credentials. */
#include "tools/sandbox/sandbox_config.h"

#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "tools/sandbox/advice.h"
#include "tools/sandbox/host_files.h"
#include "tools/sandbox/installations.h"
#include "tools/sandbox/programs.h"

#define MOST_ROUNDS 8
#define MOST_UNTRUSTED_LINKS 256 /* in one directory; a venv has a handful */

struct gathering {
	struct sandbox_config *made;
	struct view *view, host;
	oci_strings managed, search_path;
};

static bool is_in_a_share(const struct view *view, const char *host)
{
	FOR_EACH (share, view->shares)
		if ((share->writable || text_equal(share->source, view->workspace.source)) &&
		    path_within(host, share->source))
			return true;
	return false;
}

/* Never by a planted link that leads out, nor from where a running command could swap it for one. */
static bool offer(struct gathering *gathering, const char *path)
{
	struct trail trail = view_follow(&gathering->host, path);

	if (!trail.host || (trail.planted && !trail.untrusted) ||
	    is_in_a_share(gathering->view, trail.host) || host_directory_holds_home(trail.host) ||
	    view_host_path(gathering->view, path) || view_follow(gathering->view, path).host)
		return false;
	view_add(gathering->view, (struct share){ .source = trail.host, .destination = path });
	return true;
}

static void offer_all(struct gathering *gathering, oci_strings paths)
{
	FOR_EACH (path, paths)
		offer(gathering, *path);
}

/* Its programs may know it by its real path, so it is mounted at both. */
static void offer_installation(struct gathering *gathering, const char *prefix)
{
	bool managed = strings_contain(gathering->managed, prefix);
	struct trail trail = view_follow(&gathering->host, prefix);

	offer_all(gathering, installation_parts(prefix, managed));
	if (trail.host && !trail.planted && !text_equal(trail.host, prefix))
		offer_all(gathering, installation_parts(trail.host, managed));
}

/* The other entries of PATH, and the files that this directory's links lead to. */
static oci_strings paths_in_use(const struct gathering *gathering, const char *directory, oci_strings names)
{
	oci_strings used = gathering->search_path;

	LIST_UNSHARE(used);
	FOR_EACH (name, names) {
		const char *path = path_absolute(directory, *name), *target;

		if (link_read(AT_FDCWD, path, &target) == 0 && host_file_is_program(path))
			LIST_APPEND(used, path_clean(path_absolute(directory, target)));
	}
	return used;
}

static bool holds_any(const char *directory, oci_strings paths)
{
	FOR_EACH (path, paths)
		if (path_within(*path, directory))
			return true;
	return false;
}

/* Of a directory that belongs to no installation, only the programs show, and the parts that they are in. */
static void offer_programs(struct gathering *gathering, const char *directory)
{
	oci_strings names = { 0 };

	if (directory_list(AT_FDCWD, directory, &names) < 0)
		return;

	/* A mask would cover whatever else is mounted in there, such as the workspace. */
	bool whole = !view_has_own(gathering->view, directory) && offer(gathering, directory);
	oci_strings used = whole ? paths_in_use(gathering, directory, names) : (oci_strings){ 0 };

	FOR_EACH (name, names) {
		const char *path = path_absolute(directory, *name), *target;

		if (!whole && host_file_is_program(path))
			offer(gathering, path);
		else if (whole && !host_file_is_program(path) && link_read(AT_FDCWD, path, &target) < 0 &&
			 !holds_any(path, used))
			LIST_APPEND(gathering->view->masks, path);
	}
}

static void offer_manager(struct gathering *gathering, const struct manager *manager)
{
	const char *root = manager_root(manager), *choice = manager->choice ? getenv(manager->choice) : NULL;
	bool used = host_find_program(manager->program);

	FOR_EACH (directory, gathering->search_path)
		used |= path_within(*directory, root);
	if (!used || !manager->own_parts || access(root, F_OK) < 0)
		return;
	offer_all(gathering, parts_matching(root, manager->own_parts));
	FOR_EACH (installation, gathering->managed)
		if (path_within(*installation, root))
			offer_installation(gathering, *installation);
	LIST_APPEND(gathering->made->variables, text_format("%s=%s", manager->variable, root));
	if (choice)
		LIST_APPEND(gathering->made->variables, text_format("%s=%s", manager->choice, choice));
}

static void offer_directory(struct gathering *gathering, const char *directory)
{
	const char *prefix = path_parent(directory), *user_base = path_absolute(host_home(), ".local");

	if (view_follow(gathering->view, directory).host)
		return;
	if (text_ends_with(directory, "bin"))
		offer_installation(gathering, prefix);
	if (!view_host_path(gathering->view, directory))
		offer_programs(gathering, directory);
	/* Where `pip install --user` puts what its programs import. */
	if (text_equal(prefix, user_base) && host_glob(prefix, "lib/python3*").count > 0) {
		offer_all(gathering, host_glob(prefix, "lib/python3*"));
		LIST_APPEND(gathering->made->variables, text_format("PYTHONUSERBASE=%s", prefix));
	}
}

/*
 * Mounts what a program's links lead to. A planted one may only choose among the managers' installations, and
 * so may a path that the command names, since the command is not trusted either.
 */
static void complete(struct gathering *gathering, const struct needed_program *program, bool from_command)
{
	for (int round = 0; round < MOST_ROUNDS; round++) {
		struct trail trail = program_follow(gathering->view, "", program);
		size_t before = gathering->view->shares.count;

		if (!trail.missing || !host_file_is_program(trail.missing))
			return;

		const char *prefix = path_parent(path_parent(trail.missing));
		bool planted = trail.planted || program->planted;

		if ((planted || from_command) && !strings_contain(gathering->managed, prefix)) {
			if (planted && view_inside_paths(gathering->view, trail.missing).count == 0)
				sandbox_config_warn(
					gathering->made, "not-mounted",
					text_format("--tools left out %s, since that path comes from the "
						    "workspace, where a command may have written it",
						    advice_path(trail.missing)));
			return;
		}
		offer_installation(gathering, prefix);
		offer(gathering, trail.missing);
		if (gathering->view->shares.count == before)
			return;
	}
}

static void complete_command(struct gathering *gathering, oci_strings command)
{
	needed_programs programs = programs_of_command(gathering->view, command);
	bool by_path = false;

	FOR_EACH (program, programs) {
		by_path = program->is_interpreter ? by_path : strchr(program->name, '/') != NULL;
		/* The distribution's directories are too large to go through, so only this program's links
		 * are. */
		if (!strchr(program->name, '/') &&
		    text_equal(view_host_path(gathering->view, program->host), program->host))
			program->name = program->host;
		if (strchr(program->name, '/'))
			complete(gathering, program, by_path);
	}
}

/* A directory's links may lead into other installations, as a venv's python and pipx's programs do. */
static void complete_directory(struct gathering *gathering, const char *directory)
{
	struct trail trail = view_follow(&gathering->host, directory);
	oci_strings names = { 0 }, places = view_inside_paths(gathering->view, trail.host ?: directory);
	oci_strings distribution = STRINGS("/usr/bin", "/usr/sbin");
	size_t left = trail.planted || trail.untrusted ? MOST_UNTRUSTED_LINKS : SIZE_MAX;

	if (places.count == 0 || strings_contain(distribution, *places.items) ||
	    directory_list(AT_FDCWD, directory, &names) < 0)
		return;
	FOR_EACH (name, names) {
		const char *target, *inside = path_absolute(*places.items, *name);

		if (!text_equal(*name, "python") &&
		    link_read(AT_FDCWD, path_absolute(directory, *name), &target) < 0)
			continue;
		if (left-- == 0)
			return;

		needed_programs programs = programs_of_file(gathering->view, inside, trail.planted);

		FOR_EACH (program, programs)
			if (strchr(program->name, '/'))
				complete(gathering, program, false);
	}
}

void share_toolchains(const struct sandbox_options *options, struct sandbox_config *made)
{
	struct gathering gathering = { .made = made,
				       .view = &made->view,
				       .host = view_of_host(made->view.untrusted),
				       .managed = managed_installations(),
				       .search_path = host_search_path() };
	oci_strings homes = STRINGS("JAVA_HOME", "GOROOT");

	for (const struct manager *manager = managers; manager->program; manager++)
		offer_manager(&gathering, manager);
	FOR_EACH (directory, gathering.search_path)
		offer_directory(&gathering, *directory);
	FOR_EACH (name, homes)
		if (text_after(getenv(*name), "/"))
			offer_installation(&gathering, path_clean(getenv(*name)));
	FOR_EACH (directory, gathering.search_path)
		complete_directory(&gathering, *directory);
	if (made->view.workspace.source)
		complete_directory(&gathering, path_absolute(made->view.workspace.source, ".venv/bin"));
	complete_command(&gathering, options->command);
}
