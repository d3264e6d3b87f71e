#include "host/profile_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/document.h"
#include "base/list.h"
#include "base/spelling.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/file.h"
#include "sys/passwd.h"

#define SUFFIX ".json"
#define FILE_FORMAT 1
#define MAX_FILE_BYTES MIB
#define MAX_NAME_LENGTH 64
#define MAX_CHAIN 16
#define MAX_LINKS 8

/* A file that is being loaded, and the one that extends it. */
struct loading_file {
	const char *name, *path;
	const struct loading_file *extended_by;
	const struct json *draft; /* its content, if it has not been written yet */
};

static const char *user_home(void)
{
	const char *home = getenv("HOME");
	struct passwd_entry entry;

	/* An engine's user namespace may come with root's HOME, or with none. */
	if ((host_in_user_namespace() || text_empty(home)) && passwd_find_on_host(host_outer_uid(), &entry))
		return entry.home;
	return home;
}

/* NULL without an absolute path. The directory may not exist. */
static const char *user_config_home(void)
{
	const char *base = getenv("XDG_CONFIG_HOME");

	if (!base || base[0] != '/')
		base = text_format("%s/.config", user_home() ?: ".");
	return base[0] == '/' ? base : NULL;
}

/* NULL if the caller can have none, as when it inherited the environment of another user. */
static const char *user_directory(void)
{
	const char *base = user_config_home();

	if (!base || (access(base, F_OK) < 0 && errno != ENOENT))
		return NULL;
	return text_format("%s/agentbox/profiles", base);
}

oci_strings profile_directories(void)
{
	const char *own = host_rootless() ? user_directory() : NULL;
	oci_strings directories = { 0 };

	if (own)
		LIST_APPEND(directories, own);
	LIST_APPEND(directories, SYSTEM_DIRECTORY "/profiles");
	return directories;
}

static bool is_profile_name(const char *name)
{
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");

	return length > 0 && length <= MAX_NAME_LENGTH && !name[length] && name[0] != '.';
}

static const char *without_suffix(const char *file)
{
	return text_ends_with(file, SUFFIX) ? text_copy_part(file, strlen(file) - strlen(SUFFIX)) : file;
}

static int check_trusted(const char *path, const struct stat *status, struct error *err)
{
	/* Nobody can replace another's file in a sticky directory, and a link's mode means nothing. */
	bool mode_counts =
		!S_ISLNK(status->st_mode) && !(S_ISDIR(status->st_mode) && (status->st_mode & S_ISVTX));

	if (status->st_uid != 0 && status->st_uid != geteuid() &&
	    !(path_within(path_clean(path), SYSTEM_DIRECTORY) && host_owner_is_unmapped(status->st_uid)))
		return fail(
			err, EPERM,
			"%s belongs to uid %u, who could change the profile; chown it to root or to yourself",
			path, status->st_uid);
	if (mode_counts && (status->st_mode & (S_IWGRP | S_IWOTH)))
		return fail(err, EPERM,
			    "%s is writable by others, who could change the profile; run: chmod go-w %s",
			    path, path);
	return 0;
}

/* Engines turn the usual words for these into the exit status of a missing or unusable command. */
static int fail_to_read(const char *path, int code, struct error *err)
{
	if (abs(code) == ENOENT || abs(code) == ENOTDIR)
		return fail(err, ENOENT, "there is no profile at %s", path);
	if (abs(code) == EACCES)
		return fail(err, EACCES, "uid %u may not read the profile %s", geteuid(), path);
	if (abs(code) == EFBIG)
		return fail(err, EFBIG, "%s: larger than the limit of %zu MiB", path, MAX_FILE_BYTES / MIB);
	return fail_code(err, code, "cannot read the profile %s", path);
}

/* Follows links itself, so that the directory of each is checked too. `path` has a slash. */
static int open_trusted(const char *path, int links_left, struct error *err)
{
	const char *directory = path_parent(path), *name = strrchr(path, '/') + 1, *target;
	_cleanup_close_ int dir = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat of_directory, status;

	if (dir < 0 || fstat(dir, &of_directory) < 0 ||
	    fstatat(dir, *name ? name : ".", &status, AT_SYMLINK_NOFOLLOW) < 0)
		return fail_to_read(path, errno, err);
	if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
		return fail(err, EINVAL, "the profile %s must be a regular file", path);
	TRY(check_trusted(directory, &of_directory, err));
	if (S_ISLNK(status.st_mode)) {
		int result = links_left > 0 ? link_read(dir, name, &target) : -ELOOP;

		if (result < 0)
			return fail_to_read(path, result, err);
		TRY(check_trusted(path, &status, err));
		return open_trusted(path_absolute(directory, target), links_left - 1, err);
	}

	_cleanup_close_ int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_to_read(path, errno, err);
	TRY(check_trusted(path, &status, err));
	return fd_take(&fd);
}

static int read_document(const char *path, struct json **document, struct error *err)
{
	_cleanup_close_ int fd = open_trusted(path, MAX_LINKS, err);
	uint64_t format;
	size_t length;
	char *text;

	TRY(fd);

	int result = fd_read_all(fd, MAX_FILE_BYTES, &text, &length);

	if (result < 0)
		return fail_to_read(path, result, err);
	if (memchr(text, '\0', length))
		return fail(err, EINVAL, "%s: holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
	TRY(document_parse(path, text, length, JSON_COMMENTS, document, err));
	if ((*document)->type != JSON_OBJECT)
		return fail(err, EINVAL, "%s: expected an object, such as { \"memory\": \"8GiB\" }", path);

	const struct json *version = json_member(*document, "version");

	if (version && (!parse_uint(version->text, UINT32_MAX, &format) || format == 0))
		return fail(err, EINVAL, "%s: \"version\": expected %d", path, FILE_FORMAT);
	if (version && format > FILE_FORMAT)
		return fail(err, EINVAL, "%s: \"version\" %s needs a newer agentbox; this one reads %d", path,
			    version->text, FILE_FORMAT);
	return 0;
}

static int apply_document(const struct json *document, struct profile *profile, struct error *err)
{
	oci_strings other_keys = STRINGS("extends", "version"), keys = setting_keys();

	FOR_EACH (key, other_keys)
		LIST_APPEND(keys, *key);
	for (const struct json *value = document->first; value; value = value->next) {
		const struct setting *setting = setting_find(value->key);

		if (strings_contain(other_keys, value->key))
			continue;
		if (!setting)
			return fail(err, EINVAL, "unknown key \"%.100s\"; the nearest is \"%s\"", value->key,
				    nearest_word(value->key, keys));
		if (!profile->hardened)
			return fail(err, EINVAL,
				    "\"%s\" would have no effect, since \"oci\" has no settings; extend "
				    "\"agent\"",
				    value->key);
		if (setting_set_json(setting, value, &profile->settings, err) < 0)
			return fail_within(err, "\"%s\"", value->key);
	}
	return 0;
}

static int load(const char *choice, const struct loading_file *chain, struct profile *profile,
		struct error *err);

static int check_chain(const struct loading_file *file, struct error *err)
{
	const char *names = file->name;
	const char *remedy =
		strings_contain(profile_builtin_names(), file->name)
			? text_format("; for the built-in one, write \"" BUILTIN_PREFIX "%s\"", file->name)
			: "";
	size_t length = 1;

	for (const struct loading_file *link = file->extended_by; link; link = link->extended_by, length++) {
		names = text_format("%s extends %s", link->name, names);
		if (text_equal(path_clean(link->path), path_clean(file->path)))
			return fail(err, ELOOP, "%s: \"extends\" goes round in a cycle: %s%s",
				    file->extended_by->path, names, remedy);
	}
	if (length > MAX_CHAIN)
		return fail(err, ELOOP, "%s: more than the limit of %d profiles extend each other",
			    file->path, MAX_CHAIN);
	return 0;
}

/*
 * Whether a file of this name extends the built-in profile by itself. The other built-in names came later,
 * and a user's file may have had one first: it goes on extending the default, and so never becomes looser.
 */
static bool adjusts_builtin(const char *name)
{
	return strings_contain((oci_strings)STRINGS(DEFAULT_PROFILE, "strict", "oci"), name);
}

static int load_document(const struct loading_file *file, const struct json *document,
			 struct profile *profile, struct error *err)
{
	const char *base = adjusts_builtin(file->name) ? file->name : DEFAULT_PROFILE, *path = file->path;
	const struct json *extends = json_member(document, "extends");

	if (extends && extends->type != JSON_STRING)
		return fail(err, EINVAL, "%s: \"extends\": expected the name or the path of one profile",
			    path);
	if (extends)
		base = text_trim(extends->text);
	if (strchr(base, '/'))
		base = path_absolute(path_parent(path), base);

	int result = load(base, file, profile, err);

	if (result == -ENOENT)
		return fail(err, EINVAL, "%s: \"extends\": %s", path, text_copy(err->message));
	TRY(result);
	if (apply_document(document, profile, err) < 0)
		return fail_within(err, "%s", path);
	profile->name = file->name;
	profile->file = path;
	return 0;
}

static int load_file(const char *path, const struct loading_file *chain, struct profile *profile,
		     struct error *err)
{
	struct loading_file file = { .name = without_suffix(strrchr(path, '/') + 1),
				     .path = path,
				     .extended_by = chain };
	struct json *document = NULL;

	TRY(check_chain(&file, err));
	TRY(read_document(path, &document, err));
	return load_document(&file, document, profile, err);
}

static int load(const char *choice, const struct loading_file *chain, struct profile *profile,
		struct error *err)
{
	bool builtin = strings_contain(profile_builtin_names(), choice);
	struct stat status;

	if (strchr(choice, '/'))
		return load_file(choice, chain, profile, err);
	if (text_after(choice, BUILTIN_PREFIX))
		return profile_builtin(text_after(choice, BUILTIN_PREFIX), profile, err);
	/* A file that adjusts a built-in profile finds the original beneath it. */
	for (const struct loading_file *link = chain; link && adjusts_builtin(choice);
	     link = link->extended_by)
		if (text_equal(link->name, choice))
			return profile_builtin(choice, profile, err);
	/* A draft that its own base names will be a cycle once it is written, which load_file reports. */
	for (const struct loading_file *link = chain; link; link = link->extended_by)
		if (link->draft && text_equal(link->name, choice))
			return load_file(link->path, chain, profile, err);
	if (!is_profile_name(choice))
		return fail(err, ENOENT,
			    "\"%.100s\" cannot name a profile: use letters, digits and _-. or give a path",
			    choice);

	oci_strings directories = profile_directories();

	FOR_EACH (directory, directories) {
		const char *path = text_format("%s/%s" SUFFIX, *directory, choice);

		if (lstat(path, &status) == 0)
			return load_file(path, chain, profile, err);
		if (errno != ENOENT && errno != ENOTDIR)
			return fail_to_read(path, errno, err);
	}
	if (builtin)
		return profile_builtin(choice, profile, err);
	if (text_ends_with(choice, SUFFIX))
		return fail(err, ENOENT, "there is no profile named \"%s\"; a path needs a slash, as in ./%s",
			    choice, choice);
	return fail(err, ENOENT,
		    "there is no profile named \"%s\"; see `agentbox profile list`, or write %s/%s" SUFFIX,
		    choice, directories.items[0], choice);
}

int profile_load(const char *choice, struct profile *profile, struct error *err)
{
	struct profile loaded = { 0 };

	if (strchr(choice, '/') && choice[0] != '/' &&
	    path_from_cwd(text_after(choice, "./") ?: choice, &choice, err) < 0)
		return fail_to_read(choice, err->code, err);
	TRY(load(choice, NULL, &loaded, err));
	*profile = loaded;
	return 0;
}

int profile_new_path(const char *name, const char **path, struct error *err)
{
	const char *home = user_config_home();
	const char *system_path = text_format(SYSTEM_DIRECTORY "/profiles/%s" SUFFIX, name);
	struct stat status;

	if (!is_profile_name(name) || name[0] == '-' || text_ends_with(name, SUFFIX))
		return fail(err, EINVAL,
			    "\"%.100s\" cannot name a profile: use up to %d letters, digits and _-. with no "
			    "- or . at the start and no " SUFFIX " at the end",
			    name, MAX_NAME_LENGTH);
	if (host_rootless() && !home)
		return fail(err, ENOENT, "cannot find your configuration: set HOME or XDG_CONFIG_HOME");
	*path = host_rootless() ? text_format("%s/agentbox/profiles/%s" SUFFIX, home, name) : system_path;
	if (lstat(*path, &status) == 0)
		return fail(err, EEXIST, "%s exists already; edit it, or choose another name", *path);
	if (lstat(system_path, &status) == 0)
		return fail(err, EEXIST, "a profile of yours would hide %s; choose another name",
			    system_path);
	return 0;
}

struct json *profile_new_document(const char *extends)
{
	struct json *document = json_new(JSON_OBJECT);

	json_append(document, "version", json_int(FILE_FORMAT));
	json_append(document, "extends", json_string(extends));
	return document;
}

int profile_load_draft(const char *path, const struct json *document, struct profile *profile,
		       struct error *err)
{
	struct loading_file file = { .name = without_suffix(strrchr(path, '/') + 1),
				     .path = path,
				     .draft = document };
	struct stat directory;

	if (stat(path_parent(path), &directory) == 0)
		TRY(check_trusted(path_parent(path), &directory, err));
	*profile = (struct profile){ 0 };
	return load_document(&file, document, profile, err);
}

int profile_list_names(oci_strings *names, struct error *err)
{
	oci_strings found = profile_builtin_names(), directories = profile_directories();

	FOR_EACH (directory, directories) {
		oci_strings files = { 0 };
		int result = directory_list(AT_FDCWD, *directory, &files);

		if (result < 0 && result != -ENOENT && result != -ENOTDIR)
			return fail_code(err, result, "cannot list %s", *directory);
		FOR_EACH (file, files) {
			const char *name = without_suffix(*file);

			if (text_ends_with(*file, SUFFIX) && is_profile_name(name) &&
			    !strings_contain(found, name))
				LIST_APPEND(found, name);
		}
	}
	*names = found;
	return 0;
}
