/* A tree to JSON text. It is walked twice: to measure, then to write. */
#include <stdio.h>
#include <string.h>

#include "libocispec/json.h"
#include "libocispec/json_text.h"

struct printer {
	char *bytes; /* NULL while measuring */
	size_t length;
	bool pretty;
};

static inline void put(struct printer *printer, const char *bytes, size_t length)
{
	if (printer->bytes)
		memcpy(printer->bytes + printer->length, bytes, length);
	printer->length += length;
}

static inline void put_text(struct printer *printer, const char *text)
{
	put(printer, text, strlen(text));
}

static void put_escape(struct printer *printer, unsigned char byte)
{
	static const char letters[0x80] = {
		['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't',
	};
	char escape[8];

	if (byte >= 0x80)
		snprintf(escape, sizeof(escape), "\\ufffd");
	else if (letters[byte])
		snprintf(escape, sizeof(escape), "\\%c", letters[byte]);
	else
		snprintf(escape, sizeof(escape), "\\u%04x", byte);
	put_text(printer, escape);
}

/* The size of the character at `text` if it stands for itself in JSON, else 0. */
static size_t literal_size(const char *text, size_t length)
{
	unsigned char byte = (unsigned char)*text;

	if (byte >= 0x80)
		return utf8_character_size(text, length);
	return byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f;
}

static void put_string(struct printer *printer, const char *text, size_t length)
{
	put_text(printer, "\"");
	for (size_t at = 0; at < length; at++) {
		size_t start = at, size;

		while (at < length && (size = literal_size(text + at, length - at)) > 0)
			at += size;
		put(printer, text + start, at - start);
		if (at < length)
			put_escape(printer, (unsigned char)text[at]);
	}
	put_text(printer, "\"");
}

static void put_line_break(struct printer *printer, size_t depth)
{
	if (!printer->pretty)
		return;
	put_text(printer, "\n");
	while (depth-- > 0)
		put_text(printer, "  ");
}

static void put_value(struct printer *printer, const struct json *node, size_t depth);

static void put_children(struct printer *printer, const struct json *node, size_t depth)
{
	for (const struct json *child = node->first; child; child = child->next) {
		put_line_break(printer, depth + 1);
		if (node->type == JSON_OBJECT) {
			put_string(printer, child->key, strlen(child->key));
			put_text(printer, printer->pretty ? ": " : ":");
		}
		put_value(printer, child, depth + 1);
		if (child->next)
			put_text(printer, ",");
		else
			put_line_break(printer, depth);
	}
}

static void put_value(struct printer *printer, const struct json *node, size_t depth)
{
	switch (node->type) {
	case JSON_NULL:
		put_text(printer, "null");
		break;
	case JSON_BOOL:
		put_text(printer, node->boolean ? "true" : "false");
		break;
	case JSON_NUMBER:
		put(printer, node->text, node->length);
		break;
	case JSON_STRING:
		put_string(printer, node->text, node->length);
		break;
	case JSON_ARRAY:
	case JSON_OBJECT:
		put(printer, node->type == JSON_ARRAY ? "[" : "{", 1);
		put_children(printer, node, depth);
		put(printer, node->type == JSON_ARRAY ? "]" : "}", 1);
		break;
	}
}

char *json_print(oci_allocator alloc, const struct json *root, unsigned flags)
{
	struct printer measure = { .pretty = flags & JSON_PRETTY }, printer = measure;

	put_value(&measure, root, 0);
	printer.bytes = alloc(measure.length + sizeof("\n"));
	put_value(&printer, root, 0);
	put_text(&printer, "\n");
	return printer.bytes;
}
