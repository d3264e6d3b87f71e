/*
 * A process in a container can name the program that it was started from as /proc/self/exe, and then write
 * to that file (CVE-2019-5736). So for whatever enters a container, that link leads to a sealed file in
 * memory. It is an empty one where exe_link.h can change the link, and otherwise a copy of the program.
 */
#pragma once

#include "base/error.h"

/*
 * First, in a command that will clone such a process. Where a child could not change its link, this replaces
 * the command by a sealed copy of itself, which takes longer.
 */
_must_check_ int seal_own_binary(char **argv, struct error *err);
/* Then in the child, before anything in the container can see it. */
_must_check_ int seal_exe_link(struct error *err);
/* Where this program is on disk, without links. For a sealed copy, where its original is. */
_must_check_ int own_binary_path(const char **path, struct error *err);

/* A sealed copy of another program, to be run with execveat. */
_must_check_ int sealed_copy_make(int program, int *copy, struct error *err);
