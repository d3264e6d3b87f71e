/* UTF-8 checks and error messages, for the JSON parser, decoder and printer. */
#include "libocispec/json_text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

size_t utf8_character_size(const char *text, size_t length)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;

	if (bytes[0] < 0x80)
		return 1;

	size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0x7fu >> size);

	if (bytes[0] < 0xc0 || bytes[0] > 0xf7 || size > length)
		return 0;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	return code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0 : size;
}

struct json_excerpt json_excerpt(const char *text)
{
	struct json_excerpt excerpt = { 0 };
	size_t room = sizeof(excerpt.text) - sizeof("...");
	size_t length = strnlen(text, room);

	while (length > 0 && (text[length] & 0xc0) == 0x80)
		length--;
	for (size_t i = 0; i < length; i++)
		excerpt.text[i] = (unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i];
	if (text[length])
		memcpy(excerpt.text + length, "...", sizeof("..."));
	return excerpt;
}

static void append_step(char *buffer, size_t size, const struct json_path *step)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
	size_t used = strlen(buffer);

	if (!step->key)
		snprintf(buffer + used, size - used, "[%zu]", step->index);
	else if (!*step->key || step->key[strspn(step->key, plain)])
		snprintf(buffer + used, size - used, "[\"%s\"]", json_excerpt(step->key).text);
	else
		snprintf(buffer + used, size - used, "%s%s", used ? "." : "", json_excerpt(step->key).text);
}

static void append_path(char *buffer, size_t size, const struct json_path *path)
{
	if (!path)
		return;
	append_path(buffer, size, path->parent);
	append_step(buffer, size, path);
}

bool json_fail(struct oci_error *error, const char *name, const struct json_path *path, const char *format,
	       ...)
{
	/* Each part has its own length limit, so that a long name or path cannot push out the cause. */
	char where[160] = "", cause[180];
	size_t name_length = strlen(name), name_room = 160;
	bool cut = name_length > name_room;
	va_list arguments;

	append_path(where, sizeof(where), path);
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	snprintf(error->message, sizeof(error->message), "%s%.160s: %s%s%s", cut ? "..." : "",
		 cut ? name + name_length - name_room : name, where, path ? ": " : "", cause);
	return false;
}
