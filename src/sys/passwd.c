#include "sys/passwd.h"

#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"

#define PASSWD_MAX_BYTES (16 * MIB)

enum {
	NAME,
	PASSWORD,
	UID,
	GID,
	COMMENT,
	HOME,
	SHELL,
	FIELD_COUNT
};

/* Moves `rest` past the next account. */
static bool next_entry(char **rest, struct passwd_entry *entry)
{
	char *line;

	while ((line = strsep(rest, "\r\n"))) {
		const char *fields[FIELD_COUNT];
		uint64_t uid, gid;

		line += strspn(line, " \t");
		for (size_t i = 0; i < FIELD_COUNT; i++)
			fields[i] = strsep(&line, ":") ?: "";
		if (fields[NAME][0] == '#' || !parse_uint(fields[UID], UINT32_MAX, &uid))
			continue;
		*entry = (struct passwd_entry){
			.name = fields[NAME],
			.home = fields[HOME],
			.uid = (uint32_t)uid,
			.gid = (uint32_t)(parse_uint(fields[GID], UINT32_MAX, &gid) ? gid : uid),
		};
		return true;
	}
	return false;
}

bool passwd_find(const char *text, uint32_t uid, struct passwd_entry *entry)
{
	char *rest = text_copy(text);
	struct passwd_entry next;

	while (next_entry(&rest, &next))
		if (next.uid == uid) {
			*entry = next;
			return true;
		}
	return false;
}

int passwd_list_on_host(passwd_entries *entries, struct error *err)
{
	struct passwd_entry next;
	char *rest;
	int result = file_read(AT_FDCWD, "/etc/passwd", PASSWD_MAX_BYTES, &rest, NULL);

	if (result < 0)
		return result == -ENOENT ? 0 : fail_code(err, result, "cannot read the host's /etc/passwd");
	while (next_entry(&rest, &next))
		LIST_APPEND(*entries, next);
	return 0;
}

bool passwd_find_on_host(uint32_t uid, struct passwd_entry *entry)
{
	char *text;

	return file_read(AT_FDCWD, "/etc/passwd", PASSWD_MAX_BYTES, &text, NULL) == 0 &&
	       passwd_find(text, uid, entry);
}

passwd_entries passwd_list(const struct root *root)
{
	passwd_entries entries = { 0 };
	struct passwd_entry next;
	char *rest;

	if (root_read(root, "/etc/passwd", PASSWD_MAX_BYTES, &rest) == 0)
		while (next_entry(&rest, &next))
			LIST_APPEND(entries, next);
	return entries;
}

int passwd_lookup(const struct root *root, uint32_t uid, struct passwd_entry *entry, struct error *err)
{
	char *text;
	int result = root_read(root, "/etc/passwd", PASSWD_MAX_BYTES, &text);

	if (result == -EINVAL)
		return fail(err, EINVAL, "the container's /etc/passwd is not a regular file");
	if (result < 0 && result != -ENOENT && result != -ENOTDIR && result != -EACCES)
		return fail_code(err, result, "cannot read the container's /etc/passwd");
	if (result < 0 || !passwd_find(text, uid, entry))
		*entry = (struct passwd_entry){ 0 };
	return 0;
}
