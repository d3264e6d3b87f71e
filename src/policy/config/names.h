/* Tables from the names in a config to the kernel's numbers. */
#pragma once

#include "base/error.h"
#include "libocispec/types.h"

/* A table ends with a zeroed entry. */
struct named_number {
	const char *name;
	int number;
};

extern const struct named_number rlimit_names[], scheduler_policy_names[], scheduler_flag_names[],
	io_class_names[], personality_names[], memory_mode_names[], memory_flag_names[];

/* `field` is the JSON path, for the error. */
_must_check_ int name_to_number(const struct named_number *table, const char *field, const char *name,
				int *number, struct error *err);
_must_check_ int names_to_flags(const struct named_number *table, const char *field, oci_strings names,
				int *flags, struct error *err);
oci_strings names_in(const struct named_number *table);

#define BITMAP_BITS 8192
#define BITMAP_WORD_BITS (8 * sizeof(unsigned long))

struct bitmap {
	unsigned long words[BITMAP_BITS / BITMAP_WORD_BITS];
};

/* From a list such as "0-3,7". An empty text gives NULL. */
_must_check_ int bitmap_parse(const char *field, const char *text, const struct bitmap **bitmap,
			      struct error *err);
int bitmap_count(const struct bitmap *bitmap);
