/*
 * Describes a struct to schema_decode and schema_encode. A member of the wrong type does not compile.
 *
 *	static const struct field point_fields[] = {
 *		FIELD_STRING(struct point, name, "name", REQUIRED),
 *		FIELD_UINT32(struct point, x, "x", OPTIONAL),
 *		FIELD_END,
 *	};
 *	static const struct schema point_schema = SCHEMA(struct point, point_fields);
 *
 * A row then nests it by its tag, which names both `struct point` and `point_schema`:
 *
 *	FIELD_LIST(struct path, points, "points", OPTIONAL, point),
 */
#pragma once

#include "libocispec/schema.h"

enum field_kind {
	FIELD_KIND_STRING,
	FIELD_KIND_BOOL,
	FIELD_KIND_UINT32,
	FIELD_KIND_UINT64,
	FIELD_KIND_ENUM,
	FIELD_KIND_MAYBE_BOOL,
	FIELD_KIND_MAYBE_INT,
	FIELD_KIND_MAYBE_UINT,
	FIELD_KIND_JSON,
	FIELD_KIND_OBJECT,
	FIELD_KIND_LIST,
	FIELD_KIND_MAP,
};

enum field_presence {
	OPTIONAL,
	REQUIRED,
	ALWAYS_WRITTEN, /* optional to read, and a plain bool is written even when false */
};

struct field {
	const char *key;
	enum field_presence presence;
	enum field_kind kind;
	size_t offset;
	uint64_t max;                /* of a number; a signed one goes down to -max - 1 */
	const char *const *names;    /* of an enum, from 0 to max */
	const struct schema *schema; /* of an object, or of the items of a list or map */
};

struct schema {
	size_t size;
	const struct field *fields;
	bool has_set;  /* the struct starts with `bool set` */
	bool is_value; /* in JSON it is not an object, just the value of its only field */
};

#define SCHEMA(type, table)                             \
	{                                               \
		.size = sizeof(type), .fields = (table) \
	}
#define SCHEMA_WITH_SET(type, table)                                                                \
	{                                                                                           \
		.size = sizeof(type), .fields = (table), .has_set = 1 / (offsetof(type, set) == 0), \
	}

extern const struct schema schema_of_string, schema_of_id, schema_of_pair;

/* clang-format off */
#define FIELD_ROW(type, member, key, presence, kind, checked, expected, ...) \
	{ key, presence, FIELD_KIND_##kind, \
	  _Generic(((type *)0)->checked, expected: offsetof(type, member)), __VA_ARGS__ }
#define FIELD_END { 0 }

#define FIELD_STRING(t, m, k, p) FIELD_ROW(t, m, k, p, STRING, m, const char *)
/* Written when true. */
#define FIELD_BOOL(t, m, k, p) FIELD_ROW(t, m, k, p, BOOL, m, bool)
/* Plain numbers are always written. */
#define FIELD_UINT32(t, m, k, p) FIELD_ROW(t, m, k, p, UINT32, m, uint32_t, .max = UINT32_MAX)
#define FIELD_UINT64(t, m, k, p) FIELD_ROW(t, m, k, p, UINT64, m, uint64_t, .max = UINT64_MAX)
/* An enum with no negative values, spelled in JSON as its name in `array`. A NULL name is not written. */
#define FIELD_ENUM(t, m, k, p, array) \
	FIELD_ROW(t, m, k, p, ENUM, m, unsigned, .max = sizeof(array) / sizeof(*(array)) - 1, .names = (array))

/* Values that can be absent. */
#define FIELD_MAYBE_BOOL(t, m, k, p) FIELD_ROW(t, m, k, p, MAYBE_BOOL, m, struct oci_bool)
#define FIELD_INT_UP_TO(t, m, k, p, top) FIELD_ROW(t, m, k, p, MAYBE_INT, m, struct oci_int, .max = (top))
#define FIELD_UINT_UP_TO(t, m, k, p, top) FIELD_ROW(t, m, k, p, MAYBE_UINT, m, struct oci_uint, .max = (top))
#define FIELD_INT(t, m, k, p) FIELD_INT_UP_TO(t, m, k, p, INT64_MAX)
#define FIELD_UINT(t, m, k, p) FIELD_UINT_UP_TO(t, m, k, p, UINT64_MAX)

/* Any value, kept as a tree. */
#define FIELD_JSON(t, m, k, p) FIELD_ROW(t, m, k, p, JSON, m, const struct json *)

#define FIELD_STRINGS(t, m, k, p) FIELD_ROW(t, m, k, p, LIST, m, oci_strings, .schema = &schema_of_string)
#define FIELD_IDS(t, m, k, p) FIELD_ROW(t, m, k, p, LIST, m, oci_ids, .schema = &schema_of_id)
#define FIELD_PAIRS(t, m, k, p) FIELD_ROW(t, m, k, p, MAP, m, oci_pairs, .schema = &schema_of_pair)

#define FIELD_OBJECT(t, m, k, p, tag) FIELD_ROW(t, m, k, p, OBJECT, m, struct tag, .schema = &tag##_schema)
#define FIELD_LIST(t, m, k, p, tag) FIELD_ROW(t, m, k, p, LIST, m.items, struct tag *, .schema = &tag##_schema)
/* An object of objects. Each item starts with its key, a `const char *`, which has no row. */
#define FIELD_MAP(t, m, k, p, tag) FIELD_ROW(t, m, k, p, MAP, m.items, struct tag *, .schema = &tag##_schema)
/* clang-format on */

/* The layout of every OCI_LIST. */
struct any_list {
	char *items;
	size_t count, capacity;
};
