#include "tools/install/toml.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"

#define MAX_KEYS_IN_TABLE 4096
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

#define DIGITS "[0-9](_?[0-9])*"
#define DECIMAL "[+-]?(inf|nan|(0|[1-9](_?[0-9])*)(\\." DIGITS ")?([eE][+-]?" DIGITS ")?)"
#define OTHER_BASE "0x[0-9a-fA-F](_?[0-9a-fA-F])*|0o[0-7](_?[0-7])*|0b[01](_?[01])*"
#define TIME "[0-9]{2}:[0-9]{2}(:[0-9]{2}(\\.[0-9]+)?)?"
#define DATE "[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ]" TIME "([Zz]|[+-][0-9]{2}:[0-9]{2})?)?"

/* How a node was defined. TOML's rules on what may later add to a table depend on it. */
enum origin {
	BY_VALUE, /* by `key = value`, so nothing may add to it */
	BY_HEADER,
	BY_LONGER_HEADER,
	BY_DOTTED_KEY,
	BY_ARRAY_HEADER,
};

struct toml_node {
	struct json json;
	enum origin origin;
};

struct toml_reader {
	const char *at;
	regex_t number;
	struct error *err;
};

static struct json *new_node(enum json_type type, enum origin origin)
{
	struct toml_node *node = NEW(struct toml_node);

	*node = (struct toml_node){ .json.type = type, .origin = origin };
	return &node->json;
}

static enum origin origin_of(const struct json *json)
{
	return ((const struct toml_node *)json)->origin;
}

static bool take(struct toml_reader *reader, const char *token)
{
	const char *rest = text_after(reader->at, token);

	reader->at = rest ?: reader->at;
	return rest;
}

static bool take_line_break(struct toml_reader *reader)
{
	return take(reader, "\n") || take(reader, "\r\n");
}

static void skip_spaces(struct toml_reader *reader)
{
	reader->at += strspn(reader->at, " \t");
}

static void skip_to_line_end(struct toml_reader *reader)
{
	skip_spaces(reader);
	if (*reader->at == '#')
		reader->at += strcspn(reader->at, "\r\n");
}

static void skip_blank_lines(struct toml_reader *reader)
{
	do
		skip_to_line_end(reader);
	while (take_line_break(reader));
}

static int expect(struct toml_reader *reader, const char *token)
{
	skip_spaces(reader);
	return take(reader, token) ? 0 : fail(reader->err, EINVAL, "expected %s", token);
}

static int read_code_point(struct toml_reader *reader, size_t digits, struct builder *out)
{
	uint32_t code = 0;

	for (; digits > 0; digits--, reader->at++) {
		if (!isxdigit((unsigned char)*reader->at))
			return fail(reader->err, EINVAL, "a string has a bad escape");
		code = code << 4 | (*reader->at <= '9' ? *reader->at - '0' : (*reader->at | 0x20) - 'a' + 10);
	}
	if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return fail(reader->err, EINVAL, "a string has a bad escape");

	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	builder_format(out, "%c", "\0\xc0\xe0\xf0"[more] | code >> 6 * more);
	while (more-- > 0)
		builder_format(out, "%c", 0x80 | (code >> 6 * more & 0x3f));
	return 0;
}

static int read_escape(struct toml_reader *reader, bool multiline, struct builder *out)
{
	static const char letters[] = "btnfr\"\\", meanings[] = "\b\t\n\f\r\"\\";
	const char *letter = *reader->at ? strchr(letters, *reader->at) : NULL;

	if (letter) {
		reader->at++;
		builder_add(out, &meanings[letter - letters], 1);
		return 0;
	}
	if (take(reader, "u"))
		return read_code_point(reader, 4, out);
	if (take(reader, "U"))
		return read_code_point(reader, 8, out);
	skip_spaces(reader);
	if (!multiline || !take_line_break(reader))
		return fail(reader->err, EINVAL, "a string has a bad escape");
	reader->at += strspn(reader->at, " \t\r\n");
	return 0;
}

static int read_string(struct toml_reader *reader, bool may_span_lines, const char **text)
{
	bool literal = *reader->at == '\'';
	const char *triple = literal ? "'''" : "\"\"\"", *single = triple + 2;
	bool multiline = may_span_lines && take(reader, triple);
	struct builder out = { 0 };

	if (multiline)
		take_line_break(reader);
	else
		reader->at++;
	/* Of more than three quotes in a row, the last three close the string. */
	while ((multiline && text_after(reader->at, single) && text_after(reader->at + 1, triple)) ||
	       !take(reader, multiline ? triple : single)) {
		if (!*reader->at || (!multiline && *reader->at == '\n'))
			return fail(reader->err, EINVAL, "a string has no closing quote");
		if (!literal && take(reader, "\\"))
			TRY(read_escape(reader, multiline, &out));
		else
			builder_add(&out, reader->at++, 1);
	}
	*text = builder_text(&out);
	return 0;
}

static bool at_quote(const struct toml_reader *reader)
{
	return *reader->at == '"' || *reader->at == '\'';
}

static int read_key(struct toml_reader *reader, oci_strings *parts)
{
	do {
		skip_spaces(reader);

		size_t length = strspn(reader->at, LETTERS_AND_DIGITS "_-");
		const char *part = text_copy_part(reader->at, length);

		if (at_quote(reader))
			TRY(read_string(reader, false, &part));
		else if (length == 0)
			return fail(reader->err, EINVAL, "expected a key");
		reader->at += length;
		LIST_APPEND(*parts, part);
		skip_spaces(reader);
	} while (take(reader, "."));
	return 0;
}

static int defined_twice(struct toml_reader *reader, const char *key)
{
	return fail(reader->err, EINVAL, "\"%s\" is already defined", key);
}

static int add_member(struct toml_reader *reader, struct json *table, const char *key, struct json *value)
{
	if (json_member(table, key))
		return defined_twice(reader, key);
	if (table->count == MAX_KEYS_IN_TABLE)
		return fail(reader->err, E2BIG, "a table has more than %d keys", MAX_KEYS_IN_TABLE);
	json_append(table, key, value);
	return 0;
}

/* Moves `table` down all but the last part of a key. `origin` is BY_LONGER_HEADER or BY_DOTTED_KEY. */
static int descend(struct toml_reader *reader, oci_strings parts, enum origin origin, struct json **table)
{
	for (size_t i = 0; i + 1 < parts.count; i++) {
		struct json *next = json_member(*table, parts.items[i]);

		if (!next) {
			next = new_node(JSON_OBJECT, origin);
			TRY(add_member(reader, *table, parts.items[i], next));
		}
		if (origin_of(next) == BY_VALUE ||
		    (origin == BY_DOTTED_KEY &&
		     (origin_of(next) == BY_HEADER || origin_of(next) == BY_ARRAY_HEADER)))
			return defined_twice(reader, parts.items[i]);
		*table = origin_of(next) == BY_ARRAY_HEADER ? next->last : next;
	}
	return 0;
}

static int read_value(struct toml_reader *reader, unsigned depth, struct json *value);

static int read_pair(struct toml_reader *reader, unsigned depth, struct json *table)
{
	struct json *value = new_node(JSON_NULL, BY_VALUE);
	oci_strings parts = { 0 };

	TRY(read_key(reader, &parts));
	TRY(expect(reader, "="));
	TRY(descend(reader, parts, BY_DOTTED_KEY, &table));
	TRY(add_member(reader, table, parts.items[parts.count - 1], value));
	return read_value(reader, depth, value);
}

/* An array or an inline table. TOML 1.1 lets both span lines and end in a comma. */
static int read_children(struct toml_reader *reader, unsigned depth, struct json *parent)
{
	const char *closer = parent->type == JSON_ARRAY ? "]" : "}";

	if (depth > JSON_MAX_DEPTH)
		return fail(reader->err, E2BIG, "nested deeper than %d levels", JSON_MAX_DEPTH);
	do {
		skip_blank_lines(reader);
		if (*reader->at == *closer)
			break;
		if (parent->type == JSON_ARRAY)
			TRY(read_value(reader, depth,
				       json_append(parent, NULL, new_node(JSON_NULL, BY_VALUE))));
		else
			TRY(read_pair(reader, depth, parent));
		skip_blank_lines(reader);
	} while (take(reader, ","));
	return expect(reader, closer);
}

static int read_number(struct toml_reader *reader, struct json *value)
{
	size_t length = strspn(reader->at, LETTERS_AND_DIGITS "_-+.: ");

	value->type = JSON_NUMBER;
	value->text = text_trim(text_copy_part(reader->at, length));
	reader->at += length;
	if (regexec(&reader->number, value->text, 0, NULL, 0) != 0)
		return fail(reader->err, EINVAL, "expected a value");
	return 0;
}

static int read_value(struct toml_reader *reader, unsigned depth, struct json *value)
{
	skip_spaces(reader);
	if (at_quote(reader)) {
		value->type = JSON_STRING;
		return read_string(reader, true, &value->text);
	}
	if (*reader->at == '[' || *reader->at == '{') {
		value->type = *reader->at++ == '[' ? JSON_ARRAY : JSON_OBJECT;
		return read_children(reader, depth + 1, value);
	}
	value->type = JSON_BOOL;
	value->boolean = take(reader, "true");
	return value->boolean || take(reader, "false") ? 0 : read_number(reader, value);
}

/* After the first bracket. Moves `table` from the root to the table that the header names. */
static int read_header(struct toml_reader *reader, struct json **table)
{
	bool is_array = take(reader, "[");
	enum origin wanted = is_array ? BY_ARRAY_HEADER : BY_LONGER_HEADER;
	oci_strings parts = { 0 };

	TRY(read_key(reader, &parts));
	TRY(expect(reader, is_array ? "]]" : "]"));
	TRY(descend(reader, parts, BY_LONGER_HEADER, table));

	const char *key = parts.items[parts.count - 1];
	struct json *named = json_member(*table, key);

	if (!named || origin_of(named) != wanted) {
		named = new_node(is_array ? JSON_ARRAY : JSON_OBJECT, wanted);
		TRY(add_member(reader, *table, key, named));
	}
	*table = is_array ? json_append(named, NULL, new_node(JSON_OBJECT, BY_HEADER)) : named;
	((struct toml_node *)*table)->origin = BY_HEADER;
	return 0;
}

static int read_document(struct toml_reader *reader, struct json *root)
{
	struct json *table = root;

	take(reader, "\xef\xbb\xbf");
	for (skip_blank_lines(reader); *reader->at; skip_blank_lines(reader)) {
		if (take(reader, "[")) {
			table = root;
			TRY(read_header(reader, &table));
		} else {
			TRY(read_pair(reader, 0, table));
		}
		skip_to_line_end(reader);
		if (*reader->at && !take_line_break(reader))
			return fail(reader->err, EINVAL, "expected the end of the line");
	}
	return 0;
}

int toml_parse(const char *name, const char *text, struct json **root, struct error *err)
{
	struct toml_reader reader = { .at = text, .err = err };
	size_t line = 1;

	if (regcomp(&reader.number, "^(" DECIMAL "|" OTHER_BASE "|" DATE "|" TIME ")$",
		    REG_EXTENDED | REG_NOSUB))
		return fail(err, ENOMEM, "out of memory");
	*root = new_node(JSON_OBJECT, BY_HEADER);

	int result = read_document(&reader, *root);

	regfree(&reader.number);
	for (const char *at = text; at < reader.at; at++)
		line += *at == '\n';
	return result < 0 ? fail_within(err, "%s: line %zu: invalid TOML", name, line) : 0;
}

const struct json *toml_get(const struct json *root, const char *const keys[])
{
	for (; *keys; keys++)
		root = json_member(root, *keys);
	return root;
}

/* Quotes the text as a JSON string, which is valid TOML: every escape that our printer uses is in both. */
const char *toml_quote(const char *text)
{
	return text_trim(document_print(json_string(text), 0));
}
