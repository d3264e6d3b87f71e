/* The building blocks of every document. A zeroed value is an absent one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `items` is NULL when the list is absent. A capacity of 0 means that appending must copy. */
#define OCI_LIST(type)           \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

struct oci_int {
	bool set;
	int64_t value;
};

struct oci_uint {
	bool set;
	uint64_t value;
};

struct oci_bool {
	bool set;
	bool value;
};

#define OCI_INT(number) ((struct oci_int){ .set = true, .value = (number) })
#define OCI_UINT(number) ((struct oci_uint){ .set = true, .value = (number) })
#define OCI_BOOL(truth) ((struct oci_bool){ .set = true, .value = (truth) })

struct oci_pair {
	const char *key;
	const char *value;
};

typedef OCI_LIST(const char *) oci_strings;
typedef OCI_LIST(struct oci_pair) oci_pairs;
typedef OCI_LIST(uint32_t) oci_ids;

/* Returns zeroed memory and never fails. The library frees nothing that it gets from here. */
typedef void *(*oci_allocator)(size_t size);

struct oci_error {
	char message[512];
};
