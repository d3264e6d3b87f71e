/* For targets that read JSON. Most changes keep the syntax, so that the code behind the parser is reached. */
#pragma once

#include "fuzz.h"

#define MAX_VALUE_GROWTH 64

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

typedef OCI_LIST(struct json *) json_nodes;

static void collect_nodes(struct json *parent, json_nodes *nodes)
{
	for (struct json *node = parent->first; node; node = node->next) {
		LIST_APPEND(*nodes, node);
		collect_nodes(node, nodes);
	}
}

static const char *mutated_text(const char *text)
{
	size_t length = strlen(text);
	char *bytes = memcpy(arena_alloc(length + MAX_VALUE_GROWTH + 1), text, length);

	bytes[LLVMFuzzerMutate((uint8_t *)bytes, length, length + MAX_VALUE_GROWTH)] = '\0';
	return bytes;
}

static struct json *copy_of(const struct json *node)
{
	struct json *copy = arena_copy(node, sizeof(*node));

	copy->first = copy->last = copy->next = NULL;
	copy->count = 0;
	for (const struct json *child = node->first; child; child = child->next)
		json_append(copy, child->key, copy_of(child));
	return copy;
}

/* Near a power of two, of either sign. */
static struct json *edge_number(unsigned *seed)
{
	uint64_t number = ((uint64_t)1 << rand_r(seed) % 32 * 2 << rand_r(seed) % 3) + rand_r(seed) % 3 - 1;

	return rand_r(seed) % 4 ? json_uint(number) : json_int((int64_t)-number);
}

static struct json *changed_value(const struct json *node, const struct json *other, unsigned *seed)
{
	struct json *rest = json_new(node->type);
	size_t index = 0, chosen = (size_t)rand_r(seed) % (node->count + 1);
	bool repeat = node->type == JSON_ARRAY && rand_r(seed) % 2;

	if (rand_r(seed) % 8 == 0)
		return copy_of(other);
	if (node->type == JSON_STRING)
		return json_string(mutated_text(node->text));
	if (node->type == JSON_NUMBER)
		return edge_number(seed);
	if (node->type == JSON_BOOL || node->type == JSON_NULL)
		return json_bool(!node->boolean);
	for (const struct json *child = node->first; child; child = child->next, index++)
		for (int times = index != chosen ? 1 : repeat ? 2 : 0; times > 0; times--)
			json_append(rest, child->key, copy_of(child));
	return rest;
}

/* NULL if `text` is not a document with something in it. */
static const char *mutated_document(const char *text, size_t length, unsigned *seed)
{
	json_nodes nodes = { 0 };
	struct json *root;
	struct error err;

	if (document_parse("input", text, length, JSON_COMMENTS, &root, &err) < 0 || !root->first)
		return NULL;
	LIST_APPEND(nodes, root);
	collect_nodes(root, &nodes);

	struct json *node = nodes.items[(size_t)rand_r(seed) % nodes.count];
	struct json value = *changed_value(node, nodes.items[(size_t)rand_r(seed) % nodes.count], seed);

	value.key = node->key;
	value.next = node->next;
	*node = value;
	return document_print(root, 0);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	struct arena_block *mark = arena_mark();
	const char *text = rand_r(&seed) % 4 ? mutated_document((const char *)data, size, &seed) : NULL;

	if (text && strlen(text) <= max_size)
		memcpy(data, text, size = strlen(text));
	else
		size = LLVMFuzzerMutate(data, size, max_size);
	arena_release(mark);
	return size;
}
