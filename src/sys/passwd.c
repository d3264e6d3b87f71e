#include "sys/passwd.h"

#include <string.h>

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

bool passwd_find(const char *text, uint32_t uid, struct passwd_entry *entry)
{
	char *rest = text_copy(text), *line;

	while ((line = strsep(&rest, "\r\n"))) {
		const char *fields[FIELD_COUNT];
		uint64_t number;

		line += strspn(line, " \t");
		for (size_t i = 0; i < FIELD_COUNT; i++)
			fields[i] = strsep(&line, ":") ?: "";
		if (fields[NAME][0] != '#' && parse_uint(fields[UID], UINT32_MAX, &number) && number == uid) {
			*entry = (struct passwd_entry){ .name = fields[NAME], .home = fields[HOME] };
			return true;
		}
	}
	return false;
}

bool passwd_find_on_host(uint32_t uid, struct passwd_entry *entry)
{
	char *text;

	return file_read(AT_FDCWD, "/etc/passwd", PASSWD_MAX_BYTES, &text, NULL) == 0 &&
	       passwd_find(text, uid, entry);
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
