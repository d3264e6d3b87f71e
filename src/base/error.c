#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Leaves room for the reason, which engines match on, after the longest path. */
#define SUBJECT_MAX 880

const char *errno_text(int code)
{
	static char text[96];

	snprintf(text, sizeof(text), "%s", strerror(abs(code)));
	if (islower((unsigned char)text[1]))
		text[0] = (char)tolower((unsigned char)text[0]);
	return text;
}

/* Users' text ends up in messages, and must not add lines or drive a terminal. */
static void store(struct error *err, const char *subject, const char *reason)
{
	char line[sizeof(err->message)];
	size_t length = 0;
	const char *parts[] = { subject, reason ? ": " : "", reason ?: "" };

	FOR_EACH_IN_ARRAY (part, parts)
		for (const char *c = *part; *c && length + 5 < sizeof(line); c++) {
			if (*c == '\n')
				length += (size_t)snprintf(line + length, 5, "\\n");
			else if (iscntrl((unsigned char)*c))
				length += (size_t)snprintf(line + length, 5, "\\x%02x", (unsigned char)*c);
			else
				line[length++] = *c;
		}
	line[length] = '\0';
	memcpy(err->message, line, length + 1);
}

void error_set(struct error *err, int code, const char *format, ...)
{
	char subject[sizeof(err->message)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(subject, sizeof(subject), format, arguments);
	va_end(arguments);
	err->type = ERROR_FAILURE;
	err->code = abs(code);
	store(err, subject, NULL);
}

void error_set_with_reason(struct error *err, int code, const char *format, ...)
{
	char subject[SUBJECT_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(subject, sizeof(subject), format, arguments);
	va_end(arguments);
	err->type = ERROR_FAILURE;
	err->code = abs(code);
	store(err, subject, errno_text(code));
}

void error_add_prefix(struct error *err, const char *format, ...)
{
	char subject[sizeof(err->message) / 2];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(subject, sizeof(subject), format, arguments);
	va_end(arguments);

	struct error reason = *err;

	store(err, subject, reason.message);
}
