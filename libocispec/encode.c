/* Encodes a struct as a JSON tree. The tree points to the struct's strings and does not copy them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "libocispec/fields.h"

static struct any_list list_at(const void *member)
{
	struct any_list list;

	memcpy(&list, member, sizeof(list));
	return list;
}

static bool struct_is_present(const struct schema *schema, const char *value);

/* Whether the member differs from a zeroed one. */
static bool field_is_present(const struct field *field, const char *owner)
{
	const void *member = owner + field->offset;

	switch (field->kind) {
	case FIELD_KIND_STRING:
		return *(const char *const *)member;
	case FIELD_KIND_JSON:
		return *(const struct json *const *)member;
	case FIELD_KIND_BOOL:
	case FIELD_KIND_MAYBE_BOOL: /* these three start with `set` */
	case FIELD_KIND_MAYBE_INT:
	case FIELD_KIND_MAYBE_UINT:
		return *(const bool *)member;
	case FIELD_KIND_UINT32:
	case FIELD_KIND_ENUM:
		return *(const uint32_t *)member;
	case FIELD_KIND_UINT64:
		return *(const uint64_t *)member;
	case FIELD_KIND_OBJECT:
		return struct_is_present(field->schema, member);
	case FIELD_KIND_LIST:
	case FIELD_KIND_MAP:
		return list_at(member).items;
	}
	return false;
}

static bool struct_is_present(const struct schema *schema, const char *value)
{
	if (schema->has_set && *(const bool *)value)
		return true;
	for (const struct field *field = schema->fields; field->key; field++)
		if (field_is_present(field, value))
			return true;
	return false;
}

static bool field_is_written(const struct field *field, const char *owner)
{
	switch (field->kind) {
	case FIELD_KIND_UINT32:
	case FIELD_KIND_UINT64:
	case FIELD_KIND_ENUM:
		return true;
	case FIELD_KIND_BOOL:
	case FIELD_KIND_OBJECT:
	case FIELD_KIND_LIST:
	case FIELD_KIND_MAP:
		return field->presence != OPTIONAL || field_is_present(field, owner);
	default:
		return field_is_present(field, owner);
	}
}

static struct json *new_node(oci_allocator alloc, struct json value)
{
	return memcpy(alloc(sizeof(value)), &value, sizeof(value));
}

static struct json string_value(const char *text)
{
	return text ? (struct json){ .type = JSON_STRING, .text = text, .length = strlen(text) }
		    : (struct json){ .type = JSON_NULL };
}

static struct json *new_string(oci_allocator alloc, const char *text)
{
	return new_node(alloc, string_value(text));
}

/* Most of a config is lists of strings, so each gets one allocation. */
static struct json *encode_strings(oci_allocator alloc, const oci_strings *list)
{
	struct json *nodes = alloc((1 + list->count) * sizeof(*nodes));

	nodes->type = JSON_ARRAY;
	for (size_t i = 0; i < list->count; i++) {
		nodes[1 + i] = string_value(list->items[i]);
		json_append(nodes, NULL, &nodes[1 + i]);
	}
	return nodes;
}

static struct json *new_number(oci_allocator alloc, bool negative, uint64_t bits)
{
	size_t size = sizeof("-18446744073709551615");
	char *text = alloc(size);

	snprintf(text, size, "%s%" PRIu64, negative ? "-" : "", negative ? 0 - bits : bits);
	return new_node(alloc, (struct json){ .type = JSON_NUMBER, .text = text, .length = strlen(text) });
}

static struct json *encode_items(oci_allocator alloc, const struct field *field, struct any_list list)
{
	bool is_map = field->kind == FIELD_KIND_MAP;
	struct json *node = new_node(alloc, (struct json){ .type = is_map ? JSON_OBJECT : JSON_ARRAY });

	for (size_t i = 0; i < list.count; i++) {
		const char *item = list.items + i * field->schema->size;

		json_append(node, is_map ? *(const char *const *)item : NULL,
			    schema_encode(alloc, field->schema, item));
	}
	return node;
}

static struct json *encode_field(oci_allocator alloc, const struct field *field, const char *owner)
{
	const void *member = owner + field->offset;
	const struct oci_int *signed_number = member;
	const unsigned *choice = member;

	switch (field->kind) {
	case FIELD_KIND_STRING:
		return new_string(alloc, *(const char *const *)member);
	case FIELD_KIND_BOOL:
		return new_node(alloc, (struct json){ .type = JSON_BOOL, .boolean = *(const bool *)member });
	case FIELD_KIND_UINT32:
		return new_number(alloc, false, *(const uint32_t *)member);
	case FIELD_KIND_UINT64:
		return new_number(alloc, false, *(const uint64_t *)member);
	case FIELD_KIND_ENUM:
		return new_string(alloc, *choice <= field->max ? field->names[*choice] : NULL);
	case FIELD_KIND_MAYBE_BOOL:
		return new_node(alloc, (struct json){ .type = JSON_BOOL,
						      .boolean = ((const struct oci_bool *)member)->value });
	case FIELD_KIND_MAYBE_INT:
		return new_number(alloc, signed_number->value < 0, (uint64_t)signed_number->value);
	case FIELD_KIND_MAYBE_UINT:
		return new_number(alloc, false, ((const struct oci_uint *)member)->value);
	case FIELD_KIND_JSON:
		/* Copy the top node, because json_append changes the node's key and links. */
		return new_node(alloc, **(const struct json *const *)member);
	case FIELD_KIND_OBJECT:
		return schema_encode(alloc, field->schema, member);
	case FIELD_KIND_LIST:
	case FIELD_KIND_MAP:
		if (field->schema == &schema_of_string)
			return encode_strings(alloc, member);
		return encode_items(alloc, field, list_at(member));
	}
	return new_string(alloc, NULL);
}

struct json *schema_encode(oci_allocator alloc, const struct schema *schema, const void *value)
{
	if (schema->is_value)
		return encode_field(alloc, schema->fields, value);

	struct json *object = new_node(alloc, (struct json){ .type = JSON_OBJECT });

	for (const struct field *field = schema->fields; field->key; field++) {
		struct json *member =
			field_is_written(field, value) ? encode_field(alloc, field, value) : NULL;

		if (member && member->type != JSON_NULL)
			json_append(object, field->key, member);
	}
	return object;
}
