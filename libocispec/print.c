/* A tree to JSON text. */
#include <string.h>

#include "libocispec/json.h"
#include "libocispec/json_text.h"

#define BUFFER_BYTES (64 << 10)

struct printer {
	unsigned flags;
	json_sink sink;
	void *context;
	char *buffer; /* BUFFER_BYTES */
	size_t length;
};

static void flush(struct printer *printer)
{
	printer->sink(printer->context, printer->buffer, printer->length);
	printer->length = 0;
}

static inline void put(struct printer *printer, const char *bytes, size_t length)
{
	if (length > BUFFER_BYTES - printer->length)
		flush(printer);
	if (length > BUFFER_BYTES) {
		printer->sink(printer->context, bytes, length);
		return;
	}
	memcpy(printer->buffer + printer->length, bytes, length);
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
	static const char digits[] = "0123456789abcdef";

	/* Without printf: a command's output can be millions of these. */
	if (byte >= 0x80)
		put(printer, "\\ufffd", 6);
	else if (letters[byte])
		put(printer, (const char[]){ '\\', letters[byte] }, 2);
	else
		put(printer, (const char[]){ '\\', 'u', '0', '0', digits[byte >> 4], digits[byte & 15] }, 6);
}

/* The size of the character at `text` if it stands for itself in JSON, else 0. */
static size_t literal_size(const struct printer *printer, const char *text, size_t length)
{
	unsigned char byte = (unsigned char)*text;

	if (byte >= 0x80)
		return printer->flags & JSON_RAW_BYTES ? 1 : utf8_character_size(text, length);
	return byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f;
}

static void put_string(struct printer *printer, const char *text, size_t length)
{
	put_text(printer, "\"");
	for (size_t at = 0; at < length; at++) {
		size_t start = at, size;

		while (at < length && (size = literal_size(printer, text + at, length - at)) > 0)
			at += size;
		if (at > start)
			put(printer, text + start, at - start);
		if (at < length)
			put_escape(printer, (unsigned char)text[at]);
	}
	put_text(printer, "\"");
}

static void put_line_break(struct printer *printer, size_t depth)
{
	if (!(printer->flags & JSON_PRETTY))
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
			put_text(printer, printer->flags & JSON_PRETTY ? ": " : ":");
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

void json_stream(const struct json *root, unsigned flags, json_sink sink, void *context)
{
	static char buffer[BUFFER_BYTES];
	struct printer printer = { .flags = flags, .sink = sink, .context = context, .buffer = buffer };

	put_value(&printer, root, 0);
	put_text(&printer, "\n");
	flush(&printer);
}

struct collected_text {
	oci_allocator alloc;
	char *bytes;
	size_t length, capacity;
};

static void collect(void *context, const char *bytes, size_t length)
{
	struct collected_text *text = context;

	if (!text->bytes || length >= text->capacity - text->length) {
		text->capacity = 2 * text->length + length + 1;

		char *larger = text->alloc(text->capacity);

		text->bytes = text->bytes ? memcpy(larger, text->bytes, text->length) : larger;
	}
	memcpy(text->bytes + text->length, bytes, length);
	text->length += length;
}

char *json_print(oci_allocator alloc, const struct json *root, unsigned flags)
{
	struct collected_text text = { .alloc = alloc };

	json_stream(root, flags, collect, &text);
	return text.bytes;
}
