/* A policy.json. What is read must be saved as the same policy. */
#include "json_mutator.h"

#include "policy/profile/profile.h"

static const char *saved_text(const struct policy *policy)
{
	return document_print(policy_to_json(policy), JSON_RAW_BYTES);
}

static bool read_policy(const char *text, size_t length, struct policy *policy)
{
	struct json *root;
	struct error err;

	return accepted(document_parse("policy.json", text, length, JSON_RAW_BYTES, &root, &err), &err) &&
	       accepted(policy_from_json("policy.json", root, policy, &err), &err);
}

static void fuzz(const char *text, size_t length)
{
	struct policy policy, again;
	struct error err;

	if (!read_policy(text, length, &policy))
		return;

	const char *saved = saved_text(&policy);

	REQUIRE(read_policy(saved, strlen(saved), &again));
	REQUIRE(text_equal(saved_text(&again), saved));
	accepted(policy_check(&policy, &err), &err);
}
