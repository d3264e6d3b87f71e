/* A state.json, with the profile and the changes that format 1 holds. */
#include "json_mutator.h"

#include "policy/profile/profile.h"
#include "runtime/status.h"

static void fuzz(const char *text, size_t length)
{
	struct state state = { 0 };
	change_list changes = { 0 };
	struct profile profile;
	struct json *root;
	struct error err;

	if (!accepted(document_parse("state.json", text, length, 0, &root, &err), &err) ||
	    !accepted(state_decode("state.json", root, &state, &err), &err))
		return;
	REQUIRE(state.format <= STATE_FORMAT);
	require_round_trip(&state_schema, &state, sizeof(state));

	struct oci_state shown = container_describe(&state, STATUS_STOPPED);

	require_round_trip(&oci_state_schema, &shown, sizeof(shown));
	if (accepted(profile_from_json(state.format_1.profile, &profile, &err), &err) &&
	    accepted(changes_from_json(state.format_1.changes, &changes, &err), &err))
		accepted(changes_check(&profile, changes, &err), &err);
}
