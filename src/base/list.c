#include "base/list.h"

#include <string.h>

#include "base/text.h"

void *list_make_room(void *items, size_t count, size_t *capacity, size_t item_size)
{
	if (items && count < *capacity)
		return items;
	*capacity = count * 2 + 4;

	void *larger = arena_array(*capacity, item_size);

	return items ? memcpy(larger, items, count * item_size) : larger;
}

bool strings_contain(oci_strings list, const char *text)
{
	FOR_EACH (item, list)
		if (text_equal(*item, text))
			return true;
	return false;
}

const char *strings_join(oci_strings list, const char *separator)
{
	struct builder joined = { 0 };

	FOR_EACH (item, list) {
		if (item != list.items)
			builder_add(&joined, separator, strlen(separator));
		builder_add(&joined, *item, strlen(*item));
	}
	return builder_text(&joined);
}

oci_strings strings_split(const char *text, const char *separators)
{
	oci_strings parts = { 0 };

	while (*(text += strspn(text, separators))) {
		size_t length = strcspn(text, separators);

		LIST_APPEND(parts, text_copy_part(text, length));
		text += length;
	}
	return parts;
}

char **strings_to_vector(oci_strings list)
{
	char **vector = NEW_ARRAY(char *, list.count + 1);

	for (size_t i = 0; i < list.count; i++)
		vector[i] = (char *)list.items[i];
	return vector;
}

size_t ids_index(oci_ids list, uint32_t id)
{
	size_t index = 0;

	while (index < list.count && list.items[index] != id)
		index++;
	return index;
}

const char *pairs_get(oci_pairs pairs, const char *key)
{
	FOR_EACH (pair, pairs)
		if (text_equal(pair->key, key))
			return pair->value;
	return NULL;
}

static const char *value_if_named(const char *entry, const char *name)
{
	const char *rest = text_after(entry, name);

	return rest && *rest == '=' ? rest + 1 : NULL;
}

const char *env_get(oci_strings env, const char *name)
{
	const char *value = NULL;

	FOR_EACH (entry, env)
		value = value_if_named(*entry, name) ?: value;
	return value;
}

oci_strings env_with(oci_strings env, const char *name, const char *value)
{
	oci_strings result = { 0 };

	FOR_EACH (entry, env)
		if (!value_if_named(*entry, name))
			LIST_APPEND(result, *entry);
	LIST_APPEND(result, text_format("%s=%s", name, value));
	return result;
}
