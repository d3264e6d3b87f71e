/* A profile file. What loads must survive being saved with a container. */
#include "json_mutator.h"

#include <fcntl.h>
#include <unistd.h>

#include "host/profile_files.h"
#include "policy/profile/profile.h"

static char directory[] = "/tmp/fuzz-profile-XXXXXX", path[sizeof(directory) + sizeof("/input.json")];

static void remove_directory(void)
{
	unlink(path);
	rmdir(directory);
}

static void write_file(const char *text, size_t length)
{
	static int file = -1;

	if (file < 0) {
		REQUIRE(mkdtemp(directory) && atexit(remove_directory) == 0);
		snprintf(path, sizeof(path), "%s/input.json", directory);
		file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	}
	REQUIRE(pwrite(file, text, length, 0) == (ssize_t)length && ftruncate(file, (off_t)length) == 0);
}

/* A path would lead the loader to the host's files. */
static bool extends_a_path(const char *text, size_t length)
{
	struct json *root, *base;
	struct error err;

	return document_parse("input", text, length, JSON_COMMENTS, &root, &err) == 0 &&
	       (base = json_member(root, "extends")) && base->type == JSON_STRING && strchr(base->text, '/');
}

static void fuzz(const char *text, size_t length)
{
	struct profile profile, again;
	struct json *root;
	struct error err;

	if (extends_a_path(text, length))
		return;
	write_file(text, length);
	if (!accepted(profile_load(path, &profile, &err), &err))
		return;

	const char *saved = document_print(profile_to_json(&profile), 0);

	REQUIRE(document_parse("saved", saved, strlen(saved), 0, &root, &err) == 0);
	REQUIRE(profile_from_json(root, &again, &err) == 0);
	REQUIRE(text_equal(saved, document_print(profile_to_json(&again), 0)));
}
