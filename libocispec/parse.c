/* JSON text to a tree. The only file that includes yajl. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "libocispec/json.h"
#include "libocispec/json_text.h"

struct parser {
	oci_allocator alloc;
	const char *name, *text;
	size_t length;
	struct oci_error *error;

	/* Both are sized before parsing, so a document costs two allocations. */
	struct json *next_node;
	char *next_byte;

	struct json *root;
	size_t depth;
	struct json *open[JSON_MAX_DEPTH];
	struct json_path steps[JSON_MAX_DEPTH]; /* steps[i] leads out of open[i] */
};

static bool fail_at(const struct parser *parser, size_t offset, const char *cause)
{
	size_t line = 1;

	for (size_t i = 0; i < offset && i < parser->length; i++)
		line += parser->text[i] == '\n';
	return json_fail(parser->error, parser->name, NULL, "line %zu: %s", line, cause);
}

enum surrogate {
	SURROGATE_NONE,
	SURROGATE_HIGH,
	SURROGATE_LOW,
};

static enum surrogate surrogate_at(const struct parser *parser, size_t offset)
{
	if (offset + 6 > parser->length)
		return SURROGATE_NONE;

	const char *escape = parser->text + offset;

	if (escape[0] != '\\' || escape[1] != 'u' || (escape[2] | 0x20) != 'd')
		return SURROGATE_NONE;
	for (size_t i = 3; i < 6; i++)
		if (!isxdigit((unsigned char)escape[i]))
			return SURROGATE_NONE;
	return escape[3] < '8' ? SURROGATE_NONE : (escape[3] | 0x20) < 'c' ? SURROGATE_HIGH : SURROGATE_LOW;
}

/* yajl accepts overlong UTF-8, and drops the character after half a surrogate pair. */
static bool scan_string(const struct parser *parser, unsigned flags, size_t *offset)
{
	size_t at = *offset + 1;

	while (at < parser->length && parser->text[at] != '"') {
		size_t size = 1;

		if (parser->text[at] == '\\') {
			enum surrogate half = surrogate_at(parser, at);

			if (half == SURROGATE_LOW ||
			    (half == SURROGATE_HIGH && surrogate_at(parser, at + 6) != SURROGATE_LOW))
				return fail_at(parser, at, "a \\u escape is half of a surrogate pair");
			size = half == SURROGATE_HIGH ? 12 : 2;
		} else if ((parser->text[at] & 0x80) && !(flags & JSON_RAW_BYTES)) {
			size = utf8_character_size(parser->text + at, parser->length - at);
			if (size == 0)
				return fail_at(parser, at, "a string is not valid UTF-8");
		}
		at += size;
	}
	if (at >= parser->length)
		return fail_at(parser, *offset, "a string has no closing quote");
	*offset = at;
	return true;
}

static bool scan_comment(const struct parser *parser, size_t *offset)
{
	const char *rest = parser->text + *offset + 1, *end;
	size_t left = parser->length - *offset - 1;

	if (left > 0 && *rest == '/') {
		end = memchr(rest, '\n', left);
		*offset = end ? (size_t)(end - parser->text) : parser->length;
	} else if (left > 0 && *rest == '*') {
		end = memmem(rest + 1, left - 1, "*/", 2);
		if (!end)
			return fail_at(parser, *offset, "a comment has no end");
		*offset = (size_t)(end - parser->text) + 1;
	}
	return true;
}

/* As word processors and chat windows type them. */
static bool is_curly_quote(const char *text, size_t length)
{
	return length >= 3 && (memcmp(text, "\u201c", 3) == 0 || memcmp(text, "\u201d", 3) == 0);
}

/* Checks the limits without loading anything, and finds how many values there can be at most. */
static bool scan(const struct parser *parser, unsigned flags, size_t *values)
{
	size_t depth = 0;

	*values = 1;
	for (size_t at = 0; at < parser->length; at++) {
		switch (parser->text[at]) {
		case '"':
			if (!scan_string(parser, flags, &at))
				return false;
			break;
		case '/':
			if (!(flags & JSON_COMMENTS))
				return fail_at(parser, at, "invalid JSON: comments are not allowed");
			if (!scan_comment(parser, &at))
				return false;
			break;
		case '\xe2':
			if (is_curly_quote(parser->text + at, parser->length - at))
				return fail_at(parser, at,
					       "a curly quote stands where JSON needs a straight one");
			break;
		case '{':
		case '[':
			if (++depth > JSON_MAX_DEPTH)
				return fail_at(parser, at, "nested deeper than the limit of 64 levels");
			++*values;
			break;
		case '}':
		case ']':
			depth -= depth > 0;
			break;
		case ',':
			++*values;
			break;
		}
	}
	return true;
}

/* The path of the value being read, less its last `up` steps. */
static const struct json_path *current_path(const struct parser *parser, size_t up)
{
	return parser->depth > up ? &parser->steps[parser->depth - up - 1] : NULL;
}

/* There is always room: a token is no shorter than its text, and a quote or a delimiter pays for the NUL. */
static const char *keep_text(struct parser *parser, const void *bytes, size_t length)
{
	char *copy = memcpy(parser->next_byte, bytes, length);

	parser->next_byte += length + 1;
	return copy;
}

static struct json *add_node(struct parser *parser, enum json_type type)
{
	struct json *node = parser->next_node++;

	node->type = type;
	if (parser->depth == 0)
		return parser->root = node;

	struct json *parent = parser->open[parser->depth - 1];
	struct json_path *step = &parser->steps[parser->depth - 1];

	step->index = parent->count;
	return json_append(parent, step->key, node);
}

static void add_text(struct parser *parser, enum json_type type, const void *bytes, size_t length)
{
	struct json *node = add_node(parser, type);

	node->text = keep_text(parser, bytes, length);
	node->length = length;
}

static int on_null(void *parser)
{
	add_node(parser, JSON_NULL);
	return true;
}

static int on_bool(void *parser, int value)
{
	add_node(parser, JSON_BOOL)->boolean = value;
	return true;
}

static int on_number(void *parser, const char *digits, size_t length)
{
	add_text(parser, JSON_NUMBER, digits, length);
	return true;
}

static int on_string(void *context, const unsigned char *bytes, size_t length)
{
	struct parser *parser = context;

	add_text(parser, JSON_STRING, bytes, length);
	return !memchr(bytes, '\0', length) ||
	       json_fail(parser->error, parser->name, current_path(parser, 0), "the string contains NUL");
}

static int on_key(void *context, const unsigned char *bytes, size_t length)
{
	struct parser *parser = context;

	parser->steps[parser->depth - 1].key = keep_text(parser, bytes, length);
	return !memchr(bytes, '\0', length) ||
	       json_fail(parser->error, parser->name, current_path(parser, 0), "the key contains NUL");
}

static int open_node(struct parser *parser, enum json_type type)
{
	struct json *node = add_node(parser, type);

	parser->steps[parser->depth] = (struct json_path){ .parent = current_path(parser, 0) };
	parser->open[parser->depth++] = node;
	return true;
}

static int on_object_start(void *parser)
{
	return open_node(parser, JSON_OBJECT);
}

static int on_array_start(void *parser)
{
	return open_node(parser, JSON_ARRAY);
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const char *find_duplicate_key(oci_allocator alloc, const struct json *object)
{
	const char *few[32];
	const char **keys = object->count <= 32 ? few : alloc(object->count * sizeof(*keys));
	size_t count = 0;

	for (const struct json *member = object->first; member; member = member->next)
		keys[count++] = member->key;
	if (count > 1)
		qsort(keys, count, sizeof(*keys), compare_keys);
	for (size_t i = 1; i < count; i++)
		if (strcmp(keys[i - 1], keys[i]) == 0)
			return keys[i];
	return NULL;
}

static int on_object_end(void *context)
{
	struct parser *parser = context;
	struct json_path duplicate = {
		.parent = current_path(parser, 1),
		.key = find_duplicate_key(parser->alloc, parser->open[parser->depth - 1]),
	};

	parser->depth--;
	return !duplicate.key || json_fail(parser->error, parser->name, &duplicate, "duplicate key");
}

static int on_array_end(void *context)
{
	struct parser *parser = context;

	parser->depth--;
	return true;
}

static void explain_syntax_error(const struct parser *parser, yajl_handle yajl, size_t offset)
{
	char *message = (char *)yajl_get_error(yajl, 0, NULL, 0);
	char cause[160] = "invalid JSON";

	if (message) {
		/* yajl writes "KIND error: cause.\n". */
		const char *colon = strchr(message, ':');

		strncat(cause, colon ? colon : "", sizeof(cause) - strlen(cause) - 1);
		cause[strcspn(cause, ".\n")] = '\0';
		yajl_free_error(yajl, (unsigned char *)message);
	}
	/* The offset lies just past the offending token. */
	fail_at(parser, offset - (offset > 0), cause);
}

static bool load(struct parser *parser, unsigned flags)
{
	static const yajl_callbacks callbacks = {
		.yajl_null = on_null,
		.yajl_boolean = on_bool,
		.yajl_number = on_number,
		.yajl_string = on_string,
		.yajl_start_map = on_object_start,
		.yajl_map_key = on_key,
		.yajl_end_map = on_object_end,
		.yajl_start_array = on_array_start,
		.yajl_end_array = on_array_end,
	};
	yajl_handle yajl = yajl_alloc(&callbacks, NULL, parser);

	if (!yajl)
		return json_fail(parser->error, parser->name, NULL, "out of memory");
	yajl_config(yajl, yajl_allow_comments, !!(flags & JSON_COMMENTS));
	yajl_config(yajl, yajl_dont_validate_strings, 1);

	yajl_status status = yajl_parse(yajl, (const unsigned char *)parser->text, parser->length);
	size_t offset = yajl_get_bytes_consumed(yajl);

	if (status == yajl_status_ok)
		status = yajl_complete_parse(yajl);
	if (status == yajl_status_error)
		explain_syntax_error(parser, yajl, offset);
	yajl_free(yajl);
	return status == yajl_status_ok;
}

static bool looks_like_utf16(const char *text, size_t length)
{
	return length >= 2 &&
	       (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0 || !text[0] != !text[1]);
}

static bool is_blank(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (!isspace((unsigned char)text[i]))
			return false;
	return true;
}

bool json_parse(oci_allocator alloc, const char *name, const char *text, size_t length, unsigned flags,
		struct json **root, struct oci_error *error)
{
	size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	struct parser parser = {
		.alloc = alloc, .name = name, .text = text + mark, .length = length - mark, .error = error
	};
	size_t values;

	if (length > JSON_MAX_BYTES)
		return json_fail(error, name, NULL, "larger than the limit of %zu MiB", JSON_MAX_BYTES >> 20);
	if (looks_like_utf16(text, length))
		return json_fail(error, name, NULL, "the text is UTF-16; save it as UTF-8");
	if (is_blank(parser.text, parser.length))
		return json_fail(error, name, NULL, "the file is empty; expected JSON");
	if (!scan(&parser, flags, &values))
		return false;

	parser.next_node = alloc(values * sizeof(struct json));
	parser.next_byte = alloc(length + 1);
	if (!load(&parser, flags))
		return false;
	*root = parser.root;
	return true;
}

struct json *json_member(const struct json *object, const char *key)
{
	if (!object || object->type != JSON_OBJECT)
		return NULL;
	for (struct json *member = object->first; member; member = member->next)
		if (strcmp(member->key, key) == 0)
			return member;
	return NULL;
}

const char *json_text(const struct json *node)
{
	return node && node->type == JSON_STRING ? node->text : NULL;
}

struct json *json_append(struct json *parent, const char *key, struct json *child)
{
	child->key = key;
	child->next = NULL;
	if (parent->last)
		parent->last->next = child;
	else
		parent->first = child;
	parent->last = child;
	parent->count++;
	return child;
}
