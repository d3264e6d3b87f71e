/*
 * A process in a container can name the program that it was started from as /proc/self/exe, and then write
 * to that file (CVE-2019-5736). So whatever enters a container runs from a sealed copy in memory.
 */
#pragma once

#include "base/error.h"

/* Returns 0 only in a process that runs from a sealed copy; any other is replaced by one. */
_must_check_ int seal_own_binary(char **argv, struct error *err);
/* Where this program is on disk, without links. For a sealed copy, where its original is. */
_must_check_ int own_binary_path(const char **path, struct error *err);

/* A sealed copy of another program, to be run with execveat. */
_must_check_ int sealed_copy_make(int program, int *copy, struct error *err);
