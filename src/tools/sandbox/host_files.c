#include "tools/sandbox/host_files.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"

#define SETTINGS_BYTES (64 * KIB)
#define SHEBANG_BYTES 256 /* as in the kernel */

/* Empty unless it is a regular file, since a pipe would block and opening a device can act on it. */
static const char *read_start(const char *path, size_t limit)
{
	_cleanup_close_ int found = open(path, O_PATH | O_CLOEXEC), fd = -1;
	char *text = NEW_ARRAY(char, limit + 1);
	struct stat status;

	if (found >= 0 && fstat(found, &status) == 0 && S_ISREG(status.st_mode))
		fd = open(text_format("/proc/self/fd/%d", found), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd >= 0 && read(fd, text, limit) > 0 ? text : "";
}

oci_strings host_file_lines(const char *path)
{
	return strings_split(read_start(path, SETTINGS_BYTES), "\n");
}

const char *host_file_value(const char *path, const char *key)
{
	oci_strings lines = host_file_lines(path);

	FOR_EACH (line, lines) {
		const char *value = text_after(text_trim(*line), key);

		if (value)
			return text_trim(value);
	}
	return NULL;
}

const char *host_file_interpreter(const char *path)
{
	const char *line = text_after(read_start(path, SHEBANG_BYTES), "#!") ?: "";
	oci_strings words = strings_split(text_copy_part(line, strcspn(line, "\n")), " \t");

	if (words.count == 0 || !text_ends_with(words.items[0], "/env"))
		return words.count > 0 && *words.items[0] == '/' ? words.items[0] : NULL;
	for (size_t i = 1; i < words.count; i++)
		if (*words.items[i] != '-' && !strchr(words.items[i], '='))
			return words.items[i];
	return NULL;
}

bool host_file_is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool host_files_are_same(const char *path, const char *other)
{
	struct stat a, b;

	return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

oci_strings host_glob(const char *directory, const char *pattern)
{
	struct builder whole = { 0 };
	oci_strings paths = { 0 };
	glob_t matches;

	for (const char *c = directory; *c; c++)
		builder_format(&whole, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
	builder_format(&whole, "/%s", pattern);
	if (glob(builder_text(&whole), 0, NULL, &matches) != 0)
		return paths;
	for (size_t i = 0; i < matches.gl_pathc; i++)
		LIST_APPEND(paths, path_clean(matches.gl_pathv[i]));
	globfree(&matches);
	return paths;
}

const char *host_home(void)
{
	return path_clean(getenv("HOME") ?: "/");
}

bool host_directory_holds_home(const char *real)
{
	const char *home = path_real(host_home());

	/* If we cannot tell where it is, it may be anywhere. */
	if (!home && !path_is_absent(negative_errno()))
		return true;
	return path_within(home ?: "/", real ?: "/");
}

oci_strings host_search_path(void)
{
	oci_strings entries = strings_split(getenv("PATH") ?: "", ":"), directories = { 0 };

	FOR_EACH (entry, entries) {
		struct error ignored;
		const char *absolute;

		if (path_from_cwd(*entry, &absolute, &ignored) == 0 &&
		    !strings_contain(directories, path_clean(absolute)))
			LIST_APPEND(directories, path_clean(absolute));
	}
	return directories;
}

const char *host_find_program(const char *name)
{
	oci_strings directories = host_search_path();

	FOR_EACH (directory, directories)
		if (host_file_is_program(path_absolute(*directory, name)))
			return path_clean(path_absolute(*directory, name));
	return NULL;
}
