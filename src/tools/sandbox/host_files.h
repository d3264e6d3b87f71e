/* Looking at the caller's files, any of which an earlier command may have written. */
#pragma once

#include "libocispec/types.h"

/* Those in the first 64 KiB of a regular file. */
oci_strings host_file_lines(const char *path);
/* The rest of the first line that starts with `key`; or NULL. */
const char *host_file_value(const char *path, const char *key);
/* What a script's first line names: a path, or a name that `env` looks up. NULL for any other file. */
const char *host_file_interpreter(const char *path);
bool host_file_is_program(const char *path);
bool host_files_are_same(const char *path, const char *other);

/* The paths that a shell's pattern matches below `directory`, whose own name is no pattern. */
oci_strings host_glob(const char *directory, const char *pattern);

/* Clean and absolute. */
const char *host_home(void);
oci_strings host_search_path(void);
/* Whether a result of path_real() is the home directory or above it, and so not to be shared. NULL is. */
bool host_directory_holds_home(const char *real);
/* The path that the caller's shell would run for a name, or NULL. */
const char *host_find_program(const char *name);
