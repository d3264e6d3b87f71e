/* The frame of a libFuzzer target, which defines fuzz(). */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"

#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))

/* `text` has a NUL after its `length` bytes, and may have others. */
static void fuzz(const char *text, size_t length);

static inline void broken(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
	abort();
}

/* Whether a call succeeded. If not, it must have said why, in one line. */
static inline bool accepted(int result, const struct error *err)
{
	REQUIRE(result >= 0 || (err->message[0] && !strchr(err->message, '\n')));
	return result >= 0;
}

/* What is written must read back, and be written the same again. */
static inline void require_round_trip(const struct schema *schema, const void *value, size_t size)
{
	const char *text = document_print(document_encode(schema, value), 0);
	void *again = arena_alloc(size);
	struct json *root;
	struct error err;

	REQUIRE(document_parse("written", text, strlen(text), 0, &root, &err) == 0);
	REQUIRE(document_decode(schema, "written", root, again, &err) == 0);
	REQUIRE(text_equal(text, document_print(document_encode(schema, again), 0)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct arena_block *mark = arena_mark();

	fuzz(memcpy(arena_alloc(size + 1), data, size), size);
	arena_release(mark);
	return 0;
}
