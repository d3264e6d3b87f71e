/* D-Bus values, and the GVariant text that annotations spell them in. No I/O. */
#pragma once

#include "base/error.h"
#include "libocispec/types.h"

struct variant {
	const char *type; /* a D-Bus signature */
	uint64_t number;  /* a boolean or an integer; a negative one in two's complement */
	double real;
	const char *text;
	OCI_LIST(struct variant) children;
};

static inline struct variant variant_number(const char *type, uint64_t number)
{
	return (struct variant){ .type = type, .number = number };
}

static inline struct variant variant_text(const char *text)
{
	return (struct variant){ .type = "s", .text = text };
}

struct variant variant_pair(struct variant first, struct variant second);

/* Numbers, booleans, strings, arrays, tuples and variants, with `uint64 5` or `@as []` to give a type. */
_must_check_ int variant_parse(const char *text, struct variant *value, struct error *err);
