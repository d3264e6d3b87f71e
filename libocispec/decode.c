/* Decodes a JSON tree into a struct, as the struct's schema describes it. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "libocispec/fields.h"
#include "libocispec/json_text.h"

#define SCHEMA_OF_VALUE(type, ...)                                                                     \
	{                                                                                              \
		.size = sizeof(type), .fields = &(const struct field){ __VA_ARGS__ }, .is_value = true \
	}

const struct schema schema_of_string = SCHEMA_OF_VALUE(const char *, .kind = FIELD_KIND_STRING);
const struct schema schema_of_id = SCHEMA_OF_VALUE(uint32_t, .kind = FIELD_KIND_UINT32, .max = UINT32_MAX);
const struct schema schema_of_pair = SCHEMA_OF_VALUE(struct oci_pair, .kind = FIELD_KIND_STRING,
						     .offset = offsetof(struct oci_pair, value));

struct decoder {
	oci_allocator alloc;
	const char *name;
	struct oci_error *error;
};

/* A JSON value to decode, and its path for error messages. */
struct json_source {
	const struct decoder *decoder;
	const struct json_path *path;
	const struct json *node;
};

#define REFUSE(source, ...) \
	json_fail((source).decoder->error, (source).decoder->name, (source).path, __VA_ARGS__)

static bool mismatch(struct json_source source, const char *expected)
{
	static const char *const names[] = {
		[JSON_NULL] = "null",
		[JSON_ARRAY] = "an array",
		[JSON_OBJECT] = "an object",
	};
	const struct json *node = source.node;

	if (node->type == JSON_STRING)
		return REFUSE(source, "expected %s, got \"%s\"", expected, json_excerpt(node->text).text);
	if (node->type == JSON_NUMBER)
		return REFUSE(source, "expected %s, got %s", expected, json_excerpt(node->text).text);
	if (node->type == JSON_BOOL)
		return REFUSE(source, "expected %s, got %s", expected, node->boolean ? "true" : "false");
	return REFUSE(source, "expected %s, got %s", expected, names[node->type]);
}

static bool is_integer(const struct json *node)
{
	return node->type == JSON_NUMBER && !strpbrk(node->text, ".eE");
}

static bool read_digits(const char *digits, uint64_t max, uint64_t *value)
{
	for (*value = 0; *digits; digits++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, *digits - '0', value))
			return false;
	return *value <= max;
}

static bool decode_uint(struct json_source source, uint64_t max, uint64_t *value)
{
	if (!is_integer(source.node) || source.node->text[0] == '-')
		return mismatch(source, "an unsigned integer");
	return read_digits(source.node->text, max, value) ||
	       REFUSE(source, "%s is out of range (0 to %" PRIu64 ")", json_excerpt(source.node->text).text,
		      max);
}

static bool decode_uint32(struct json_source source, uint32_t *value)
{
	uint64_t wide = 0;

	if (!decode_uint(source, UINT32_MAX, &wide))
		return false;
	*value = (uint32_t)wide;
	return true;
}

static bool decode_int(struct json_source source, uint64_t max, int64_t *value)
{
	if (!is_integer(source.node))
		return mismatch(source, "an integer");

	bool negative = source.node->text[0] == '-';
	uint64_t magnitude;

	if (!read_digits(source.node->text + negative, max + negative, &magnitude))
		return REFUSE(source, "%s is out of range (-%" PRIu64 " to %" PRIu64 ")",
			      json_excerpt(source.node->text).text, max + 1, max);
	*value = (int64_t)(negative ? 0 - magnitude : magnitude);
	return true;
}

static bool decode_bool(struct json_source source, bool *value)
{
	*value = source.node->boolean;
	return source.node->type == JSON_BOOL || mismatch(source, "true or false");
}

static bool decode_string(struct json_source source, const char **value)
{
	*value = source.node->text;
	return source.node->type == JSON_STRING || mismatch(source, "a string");
}

static bool decode_enum(struct json_source source, const struct field *field, unsigned *value)
{
	if (source.node->type != JSON_STRING)
		return mismatch(source, "a string");
	for (*value = 0; *value <= field->max; ++*value)
		if (field->names[*value] && strcmp(field->names[*value], source.node->text) == 0)
			return true;
	return REFUSE(source, "unknown value \"%s\"", json_excerpt(source.node->text).text);
}

static bool decode_struct(struct json_source source, const struct schema *schema, char *out);

static bool decode_items(struct json_source source, const struct field *field, void *out)
{
	bool is_map = field->kind == FIELD_KIND_MAP;
	struct json_path step = { .parent = source.path };
	struct any_list list = { 0 };

	if (source.node->type != (is_map ? JSON_OBJECT : JSON_ARRAY))
		return mismatch(source, is_map ? "an object" : "an array");
	list.items = source.decoder->alloc((source.node->count ?: 1) * field->schema->size);
	for (const struct json *child = source.node->first; child; child = child->next, step.index++) {
		/* In an array a null is an error: leaving it out would move the items after it. */
		if (is_map && child->type == JSON_NULL)
			continue;

		char *item = list.items + list.count++ * field->schema->size;

		if (is_map)
			*(const char **)item = step.key = child->key;
		if (!decode_struct(
			    (struct json_source){ .decoder = source.decoder, .path = &step, .node = child },
			    field->schema, item))
			return false;
	}
	memcpy(out, &list, sizeof(list));
	return true;
}

static bool decode_field(struct json_source source, const struct field *field, char *owner)
{
	void *out = owner + field->offset;

	switch (field->kind) {
	case FIELD_KIND_STRING:
		return decode_string(source, out);
	case FIELD_KIND_BOOL:
		return decode_bool(source, out);
	case FIELD_KIND_UINT32:
		return decode_uint32(source, out);
	case FIELD_KIND_UINT64:
		return decode_uint(source, field->max, out);
	case FIELD_KIND_ENUM:
		return decode_enum(source, field, out);
	case FIELD_KIND_MAYBE_BOOL:
		((struct oci_bool *)out)->set = true;
		return decode_bool(source, &((struct oci_bool *)out)->value);
	case FIELD_KIND_MAYBE_INT:
		((struct oci_int *)out)->set = true;
		return decode_int(source, field->max, &((struct oci_int *)out)->value);
	case FIELD_KIND_MAYBE_UINT:
		((struct oci_uint *)out)->set = true;
		return decode_uint(source, field->max, &((struct oci_uint *)out)->value);
	case FIELD_KIND_JSON:
		*(const struct json **)out = source.node;
		return true;
	case FIELD_KIND_OBJECT:
		return decode_struct(source, field->schema, out);
	case FIELD_KIND_LIST:
	case FIELD_KIND_MAP:
		return decode_items(source, field, out);
	}
	return REFUSE(source, "the schema is damaged");
}

/*
 * Keys match in any case, as they do in Go, so that a config with "pagesize" or "readOnly" works here as it
 * does under runc. Keys that differ only in case are all read, in order, and the later one wins.
 */
static bool decode_member(struct json_source object, const struct field *field, char *out)
{
	struct json_path step = { .parent = object.path, .key = field->key };
	struct json_source member = { .decoder = object.decoder, .path = &step, .node = NULL };
	bool found = false;

	for (member.node = object.node->first; member.node; member.node = member.node->next) {
		if (member.node->type == JSON_NULL || strcasecmp(member.node->key, field->key) != 0)
			continue;
		if (!decode_field(member, field, out))
			return false;
		found = true;
	}
	return found || field->presence != REQUIRED || REFUSE(member, "is required");
}

static bool decode_struct(struct json_source source, const struct schema *schema, char *out)
{
	if (schema->is_value)
		return decode_field(source, schema->fields, out);
	if (source.node->type != JSON_OBJECT)
		return mismatch(source, "an object");
	if (schema->has_set)
		*(bool *)out = true;
	for (const struct field *field = schema->fields; field->key; field++)
		if (!decode_member(source, field, out))
			return false;
	return true;
}

bool schema_decode(oci_allocator alloc, const struct schema *schema, const char *name,
		   const struct json *root, void *out, struct oci_error *error)
{
	struct decoder decoder = { .alloc = alloc, .name = name, .error = error };

	if (!root)
		return json_fail(error, name, NULL, "expected an object, got nothing");
	return decode_struct((struct json_source){ .decoder = &decoder, .path = NULL, .node = root }, schema,
			     out);
}
