#include "host/wall_engines.h"

#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/file.h"

#define SYSTEM_PROGRAMS "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define MAX_LINKS 16

static int check_control(const char *path, const struct stat *status, struct error *err)
{
	/* Nobody can replace another's file in a sticky directory, and a link's mode means nothing. */
	bool mode_counts =
		!S_ISLNK(status->st_mode) && !(S_ISDIR(status->st_mode) && (status->st_mode & S_ISVTX));

	if (status->st_uid != 0 && status->st_uid != geteuid() && !host_owner_is_unmapped(status->st_uid))
		return fail(err, EPERM,
			    "%s belongs to uid %u, who could change the isolation engine; chown it to root",
			    path, status->st_uid);
	if (mode_counts && (status->st_mode & (S_IWGRP | S_IWOTH)))
		return fail(
			err, EPERM,
			"%s is writable by others, who could change the isolation engine; run: chmod go-w %s",
			path, text_shell_word(path));
	return 0;
}

/* Engines turn the usual words for ENOENT and EACCES into the exit status of a missing command. */
static int fail_to_reach(const char *path, struct error *err)
{
	return fail(err, ENOPKG,
		    "uid %u finds nothing at %s; install the engine, or correct \"isolation-engine\"",
		    geteuid(), path);
}

/* Follows links itself, so that each one and its directory are checked too. */
static int check_way(const char *path, int links_left, struct error *err)
{
	const char *target;
	struct stat status;

	if (!text_equal(path_parent(path), path))
		TRY(check_way(path_parent(path), links_left, err));
	if (links_left == 0 || lstat(path, &status) < 0)
		return fail_to_reach(path, err);
	TRY(check_control(path, &status, err));
	if (!S_ISLNK(status.st_mode))
		return 0;
	if (link_read(AT_FDCWD, path, &target) < 0)
		return fail_to_reach(path, err);
	return check_way(path_absolute(path_parent(path), target), links_left - 1, err);
}

int engine_file_check(const char *path, struct error *err)
{
	return path_real(path) ? check_way(path, MAX_LINKS, err) : fail_to_reach(path, err);
}

static const char *search_system(const struct wall *wall)
{
	oci_strings directories = strings_split(SYSTEM_PROGRAMS, ":");

	for (const struct wall_engine *engine = wall->engines; engine->program; engine++)
		FOR_EACH (directory, directories) {
			const char *path = text_format("%s/%s", *directory, engine->program);

			if (access(path, F_OK) == 0)
				return path;
		}
	return NULL;
}

int wall_engine_find(const struct settings *settings, struct engine_facts *engine, struct error *err)
{
	const struct wall *wall = wall_of(settings->isolation);
	struct stat status;

	*engine = (struct engine_facts){ 0 };
	if (!wall_needs_engine(wall))
		return 0;

	const char *path = settings->isolation_engine ?: search_system(wall);

	if (!path)
		return fail(err, ENOPKG,
			    "the isolation \"%s\" needs %s, which the system's directories lack; install the "
			    "package %s, or give the program's path as \"isolation-engine\"",
			    wall->name, wall_programs(wall), wall_packages(wall));

	const char *real = path_real(path);

	if (!real || stat(real, &status) < 0 || !S_ISREG(status.st_mode) || access(real, R_OK | X_OK) < 0)
		return fail(
			err, ENOEXEC,
			"there is no program at %s that uid %u can run; install the package %s, or correct "
			"\"isolation-engine\"",
			path, geteuid(), wall_packages(wall));
	TRY(engine_file_check(path, err));
	if (!wall_engine_at(wall, real))
		return fail(err, ENOEXEC,
			    "%s is not an engine that agentbox knows by its name; give the path of %s as "
			    "\"isolation-engine\"",
			    real, wall_programs(wall));
	engine->path = real;
	if (wall == &wall_microvm)
		return vm_files_find(settings, real, &engine->vm, err);
	return wall->needs_libraries ? engine_libraries_find(engine, err) : 0;
}

int wall_check(const struct settings *settings, struct engine_facts *engine, struct error *err)
{
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (wall_refusal(settings, setting))
			return fail(err, EPERM, "the profile refuses %s", wall_refusal(settings, setting));
	return wall_engine_find(settings, engine, err);
}
