/* `hide` in a sandbox, where a path may be the host's or a pattern. */
#include "tools/sandbox/sandbox_config.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"

/* Each is a mount, and the kernel has a limit on those. */
#define MOST_HIDDEN 4096
/* The workspace decides how much a pattern meets, through its links too. */
#define MOST_NAMES 200000

struct search {
	oci_strings found;
	size_t names;
	int failure; /* to look at a path, which may be one to hide */
	const char *failed_path;
};

/* A name such as [id].js is also a pattern that does not match itself. */
static bool name_matches(const char *pattern, const char *name)
{
	return text_equal(pattern, name) || fnmatch(pattern, name, 0) == 0;
}

static int by_text(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void note_failure(int result, const char *path, struct search *search)
{
	if (result < 0 && !path_is_absent(result)) {
		search->failure = result;
		search->failed_path = path;
	}
}

static void add_real(const char *directory, const char *name, oci_strings *paths, struct search *search)
{
	const char *path = path_absolute(directory, name), *real = path_real(path);

	if (real)
		LIST_APPEND(*paths, real);
	else
		note_failure(negative_errno(), path, search);
}

static oci_strings names_in(const char *directory, struct search *search)
{
	oci_strings names = { 0 };
	int result = directory_list(AT_FDCWD, directory, &names);

	/* What cannot be listed may hold a match, which could still be opened by its name. */
	if (result == -EACCES && (access(directory, X_OK) == 0 || errno != EACCES))
		LIST_APPEND(search->found, directory);
	note_failure(result, directory, search);
	search->names += names.count;
	return names;
}

static oci_strings step_down(oci_strings directories, const char *part, struct search *search)
{
	oci_strings next = { 0 };

	if (directories.items)
		qsort(directories.items, directories.count, sizeof(*directories.items), by_text);
	FOR_EACH (directory, directories) {
		oci_strings names = { 0 };

		if (search->names > MOST_NAMES ||
		    (directory > directories.items && text_equal(directory[-1], *directory)))
			continue;
		if (!strpbrk(part, "*?[\\"))
			add_real(*directory, part, &next, search);
		else
			names = names_in(*directory, search);
		FOR_EACH (name, names)
			if (name_matches(part, *name))
				add_real(*directory, *name, &next, search);
	}
	return next;
}

static void add_matches(const char *directory, const char *pattern, struct search *search)
{
	oci_strings parts = strings_split(pattern, "/"), paths = { 0 };

	LIST_APPEND(paths, directory);
	FOR_EACH (part, parts)
		paths = step_down(paths, *part, search);
	FOR_EACH (path, paths)
		LIST_APPEND(search->found, *path);
}

/* Where the pattern goes on below `directory`, or NULL if it does not lead through there. */
static const char *rest_below(const char *pattern, const char *directory)
{
	oci_strings parts = strings_split(pattern, "/"), names = strings_split(directory, "/");

	if (parts.count < names.count)
		return NULL;
	for (size_t i = 0; i < names.count; i++)
		if (!name_matches(parts.items[i], names.items[i]))
			return NULL;
	return strings_join(
		(oci_strings){ .items = parts.items + names.count, .count = parts.count - names.count }, "/");
}

static void search_mount(const char *source, const char *destination, const char *item, struct search *search)
{
	const char *rest = rest_below(item, destination);

	if (rest)
		add_matches(source, rest, search);
}

/* The host's files that an item names, read as a path inside and as one of the host's. */
static struct search find_files(const struct view *view, const char *item)
{
	struct search search = { 0 };

	add_matches("/", item, &search);
	if (view->image)
		add_matches(view->image, item, &search);
	FOR_EACH (share, view->shares)
		search_mount(share->source, share->destination, item, &search);
	/* Whoever hides a worktree's .git means the repository. */
	if (view->repository) {
		search_mount(view->repository, path_absolute(view->workspace.source, ".git"), item, &search);
		search_mount(view->repository, path_absolute(view->workspace.destination, ".git"), item,
			     &search);
	}
	return search;
}

/* Each place at which a file shows, or a part of it. */
static oci_strings places_of(const struct view *view, const char *file)
{
	oci_strings places = view_inside_paths(view, file);

	FOR_EACH (share, view->shares)
		if (places.count > 0 && path_within(share->source, file) && !text_equal(share->source, file))
			LIST_APPEND(places, share->destination);
	return places;
}

/* The profile masks the item as a path inside. This adds the other places at which its files show. */
static int hide_item(struct view *view, const char *item, bool *matched, struct error *err)
{
	if (strstr(item, "**"))
		return fail(err, EINVAL,
			    "hide %s: ** is not supported; list each depth, as in */.env,*/*/.env", item);

	struct search search = find_files(view, item);

	if (search.failure)
		return fail_code(err, search.failure, "hide %s: cannot examine %.400s", item,
				 search.failed_path);
	if (search.names > MOST_NAMES)
		return fail(err, E2BIG,
			    "hide %s: it would have to look at more than %d files; use fewer stars", item,
			    MOST_NAMES);
	*matched = view_follow(view, item).host || view_has_own(view, item);
	FOR_EACH (file, search.found) {
		oci_strings places = places_of(view, *file);

		*matched |= places.count > 0;
		FOR_EACH (place, places)
			if (!text_equal(*place, item) && !strings_contain(view->masks, *place))
				LIST_APPEND(view->masks, *place);
		if (view->masks.count > MOST_HIDDEN)
			return fail(err, E2BIG, "hide %s: more than %d files match; hide their directory",
				    item, MOST_HIDDEN);
	}
	return 0;
}

int hide_paths(const struct sandbox_options *options, struct sandbox_config *made, struct error *err)
{
	FOR_EACH (item, options->profile->settings.hide) {
		bool matched = false;

		TRY(hide_item(&made->view, *item, &matched, err));
		/* A profile's list is for many workspaces, so there an item that matches nothing is usual. */
		if (!matched && strings_contain(options->profile->annotated, "hide"))
			sandbox_config_warn(made, "nothing-hidden",
					    text_format("--hide %s matches nothing in the sandbox", *item));
	}
	return 0;
}
