/* What the tests of profiles share. JSON is written with single quotes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* cmocka's, which the project's takes the place of */

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "policy/profile/profile.h"

#define assert_ok(call) assert_string_equal((call) < 0 ? err.message : "", "")

static inline void assert_contains(const char *text, const char *part)
{
	assert_non_null(text);
	if (!strstr(text, part))
		assert_string_equal(text, part);
}

static inline struct json *json_of(const char *quoted)
{
	char *text = text_copy(quoted);
	struct json *root = NULL;
	struct error err;

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	assert_ok(document_parse("test", text, strlen(text), 0, &root, &err));
	return root;
}

/* A built-in profile, changed by words of the form KEY=VALUE. */
static inline struct profile profile_with(const char *name, const char *changes)
{
	oci_strings words = strings_split(changes, " ");
	struct profile profile;
	struct error err;

	assert_ok(profile_builtin(name, &profile, &err));
	FOR_EACH (word, words) {
		const struct setting *setting = setting_find(text_copy_part(*word, strcspn(*word, "=")));

		assert_non_null(setting);
		assert_ok(setting_set(setting, strchr(*word, '=') + 1, &profile.settings, &err));
	}
	return profile;
}

static inline const char *config_text(const struct oci_config *config)
{
	return document_print(document_encode(&oci_config_schema, config), 0);
}

/* "" if nothing is refused. */
static inline const char *refusal_of(const struct profile *profile, const struct policy *policy)
{
	struct error err;

	return changes_check(profile, policy->changes, &err) < 0 ? text_copy(err.message) : "";
}

/* Engines would report a message with these words as a missing or unusable command. */
static inline void assert_plain_refusal(const char *message)
{
	static const char *const words[] = { "permission denied", "not permitted",
					     "is a directory",    "not a directory",
					     "not found",         "no such",
					     "does not exist",    "\n" };

	FOR_EACH_IN_ARRAY (word, words)
		assert_null(strcasestr(message, *word));
}
