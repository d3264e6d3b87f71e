#include "linux/cgroup/variant.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"

#define MAX_DEPTH 16
#define MAX_SIGNATURE 255
#define MAX_LENGTH (64 * KIB)

static const struct basic_type {
	const char *keyword, *type;
	int64_t min;
	uint64_t max; /* 0 for what is not an integer */
} basic_types[] = {
	{ "byte", "y", 0, UINT8_MAX },
	{ "int16", "n", INT16_MIN, INT16_MAX },
	{ "uint16", "q", 0, UINT16_MAX },
	{ "int32", "i", INT32_MIN, INT32_MAX },
	{ "uint32", "u", 0, UINT32_MAX },
	{ "int64", "x", INT64_MIN, INT64_MAX },
	{ "uint64", "t", 0, UINT64_MAX },
	{ "boolean", "b" },
	{ "double", "d" },
	{ "string", "s" },
	{ "objectpath", "o" },
	{ "signature", "g" },
};

struct variant variant_pair(struct variant first, struct variant second)
{
	struct variant pair = { .type = text_format("(%s%s)", first.type, second.type) };

	LIST_APPEND(pair.children, first);
	LIST_APPEND(pair.children, second);
	return pair;
}

/* The length of the one complete type that `signature` starts with, or 0. */
static size_t type_length(const char *signature, int depth)
{
	size_t length = 1, inner;

	if (!*signature || depth > MAX_DEPTH)
		return 0;
	if (*signature == 'a')
		return (inner = type_length(signature + 1, depth + 1)) ? inner + 1 : 0;
	if (*signature != '(')
		return strchr("ynqiuxtbdsogv", *signature) ? 1 : 0;
	while ((inner = type_length(signature + length, depth + 1)))
		length += inner;
	return length > 1 && signature[length] == ')' ? length + 1 : 0;
}

static bool accept(const char **next, char wanted)
{
	while (isspace((unsigned char)**next))
		++*next;
	if (**next != wanted)
		return false;
	*next += wanted != '\0';
	return true;
}

/* Each parse_ function takes the D-Bus type that the value must have, or NULL to infer one. */
static bool parse_value(const char **next, const char *type, int depth, struct variant *value);

static bool parse_string(const char **next, char quote, const char *type, struct variant *value)
{
	static const char escapes[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
	struct builder text = { 0 };

	for (; **next != quote; ++*next) {
		const char *character = *next;

		if (**next == '\\') {
			const char *escape = *++*next ? strchr(escapes, **next) : NULL;

			character = escape ? meanings + (escape - escapes) : "";
		}
		if (!*character)
			return false;
		builder_add(&text, character, 1);
	}
	++*next;
	*value = variant_text(builder_text(&text));
	if (text_equal(type, "o") || text_equal(type, "g"))
		value->type = type;
	return true;
}

static bool parse_array(const char **next, const char *type, int depth, struct variant *value)
{
	const char *item_type = type && *type == 'a' ? type + 1 : NULL;

	*value = (struct variant){ 0 };
	while (!accept(next, ']')) {
		struct variant item;

		if ((value->children.count > 0 && !accept(next, ',')) ||
		    !parse_value(next, item_type, depth, &item))
			return false;
		item_type = item.type;
		LIST_APPEND(value->children, item);
	}
	value->type = item_type ? text_format("a%s", item_type) : NULL;
	return value->type;
}

static bool parse_tuple(const char **next, const char *type, int depth, struct variant *value)
{
	const char *remaining = type && *type == '(' ? type + 1 : "";
	struct builder types = { 0 };

	*value = (struct variant){ 0 };
	for (bool more = true; !accept(next, ')'); more = accept(next, ',')) {
		size_t length = type_length(remaining, 0);
		struct variant item;

		if (!more ||
		    !parse_value(next, length ? text_copy_part(remaining, length) : NULL, depth, &item))
			return false;
		remaining += length;
		builder_format(&types, "%s", item.type);
		LIST_APPEND(value->children, item);
	}
	value->type = text_format("(%s)", builder_text(&types));
	return value->children.count > 0;
}

static bool parse_boxed(const char **next, int depth, struct variant *value)
{
	struct variant inner;

	if (!parse_value(next, NULL, depth, &inner))
		return false;
	*value = (struct variant){ .type = "v" };
	LIST_APPEND(value->children, inner);
	return accept(next, '>');
}

/* GVariant writes numbers as C does, in hexadecimal and octal too. */
static bool parse_number(const char *word, const char *type, struct variant *value)
{
	bool negative = *word == '-';
	const char *digits = word + (negative || *word == '+');
	char *end;

	if (!isdigit((unsigned char)*digits))
		return false;
	if (type ? *type == 'd' : !text_after(digits, "0x") && strpbrk(digits, ".eE")) {
		*value = (struct variant){ .type = "d", .real = strtod(word, &end) };
		return !*end && isfinite(value->real);
	}
	errno = 0;

	uint64_t magnitude = strtoull(digits, &end, 0);

	*value = variant_number(type ?: "i", negative ? 0 - magnitude : magnitude);
	FOR_EACH_IN_ARRAY (basic, basic_types)
		if (basic->max != 0 && text_equal(basic->type, value->type))
			return !*end && errno == 0 &&
			       magnitude <= (negative ? 0 - (uint64_t)basic->min : basic->max);
	return false;
}

static bool parse_word(const char **next, const char *type, int depth, struct variant *value)
{
	const char *word = text_copy_part(*next, strcspn(*next, " \t\n,])>[('\"<"));

	*next += strlen(word);
	if (text_equal(word, "true") || text_equal(word, "false")) {
		*value = variant_number("b", *word == 't');
		return true;
	}
	FOR_EACH_IN_ARRAY (basic, basic_types)
		if (text_equal(word, basic->keyword))
			return parse_value(next, basic->type, depth, value);
	return parse_number(word, type, value);
}

static bool parse_any(const char **next, const char *type, int depth, struct variant *value)
{
	if (accept(next, '@')) {
		const char *given = text_copy_part(*next, type_length(*next, 0));

		*next += strlen(given);
		return *given && parse_value(next, given, depth, value);
	}
	if (accept(next, '"') || accept(next, '\''))
		return parse_string(next, (*next)[-1], type, value);
	if (accept(next, '['))
		return parse_array(next, type, depth, value);
	if (accept(next, '('))
		return parse_tuple(next, type, depth, value);
	if (accept(next, '<'))
		return parse_boxed(next, depth, value);
	return parse_word(next, type, depth, value);
}

static bool parse_value(const char **next, const char *type, int depth, struct variant *value)
{
	if (depth == MAX_DEPTH || !parse_any(next, type, depth + 1, value) || !value->type)
		return false;
	return type ? text_equal(type, value->type) : strlen(value->type) < MAX_SIGNATURE;
}

int variant_parse(const char *text, struct variant *value, struct error *err)
{
	const char *next = text;

	if (strlen(text) > MAX_LENGTH)
		return fail(err, E2BIG, "the value is longer than %zu KiB", MAX_LENGTH / KIB);
	if (!parse_value(&next, NULL, 0, value) || !accept(&next, '\0'))
		return fail(err, EINVAL,
			    "cannot read the value at character %td: write GVariant text, such as true, "
			    "uint64 5, 'text' or ['a', 'b']",
			    next - text);
	return 0;
}
