/* Finding the engine of a wall. No variable has a say in it. */
#pragma once

#include "policy/isolation/walls.h"
#include "policy/profile/facts.h"

/*
 * The engine that the settings ask for; all zero if their wall needs none. It is -ENOPKG if none is
 * installed. An error ends with its remedy.
 */
_must_check_ int wall_engine_find(const struct settings *settings, struct engine_facts *engine,
				  struct error *err);

/* The same, but it also fails if the wall cannot enforce one of the settings. */
_must_check_ int wall_check(const struct settings *settings, struct engine_facts *engine, struct error *err);

/* vm_files.c. As for the engine, -ENOPKG says that something is not installed. */
_must_check_ int vm_files_find(const struct settings *settings, const char *qemu, struct vm_files *files,
			       struct error *err);

/* engine_libraries.c: fills in the loader and the libraries, which must be trusted too. */
_must_check_ int engine_libraries_find(struct engine_facts *engine, struct error *err);
/* Fails if another user could change the file at this absolute path, or where the path leads. */
_must_check_ int engine_file_check(const char *path, struct error *err);
