/* `state`, and `list`, which is the same for every container. */
#include "base/document.h"
#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "command/options.h"
#include "runtime/status.h"
#include "sys/passwd.h"

static const char *user_name(uint32_t uid)
{
	struct passwd_entry entry;

	if (uid == 0)
		return "root";
	return passwd_find_on_host(uid, &entry) ? entry.name : text_format("#%u", uid);
}

static int describe(const char *state_root, const char *id, struct oci_state *state, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	enum status status;

	TRY(container_open(state_root, id, CONTAINER_READ, &container, err));
	TRY(container_status(&container, &status, err));
	*state = container_describe(&container.state, status);
	return 0;
}

static int show_one(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	struct oci_state state;

	TRY(describe(globals->state_root, arguments->operands.items[0], &state, err));
	state.owner = user_name(geteuid());
	return print_json(document_encode(&oci_state_schema, &state), JSON_PRETTY, err);
}

static void add_row(oci_strings *cells, const struct oci_state *state)
{
	const char *row[] = { state->id,      text_format("%u", state->pid),
			      state->status,  state->bundle,
			      state->created, state->owner };

	FOR_EACH_IN_ARRAY (cell, row)
		LIST_APPEND(*cells, *cell);
}

static int show_all(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	oci_strings ids, cells = STRINGS("ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER");
	struct json *array = json_new(JSON_ARRAY);
	const char *owner = user_name(geteuid());
	struct builder names = { 0 };
	size_t columns = cells.count;
	bool json;

	TRY(option_wants_json(arguments, &json, err));
	/* The default appears with the first container. Any other that is missing may be mistyped. */
	if (globals->state_root_given && access(globals->state_root, F_OK) < 0)
		return fail_errno(err, "cannot list %s", globals->state_root);
	TRY(container_list_ids(globals->state_root, &ids, err));
	FOR_EACH (id, ids) {
		struct oci_state state;
		int result = describe(globals->state_root, *id, &state, err);

		if (result < 0 && result != -ENOENT)
			log_warning("skipping %s: %s", *id, err->message);
		if (result < 0)
			continue;
		state.owner = owner;
		builder_format(&names, "%s\n", *id);
		json_append(array, NULL, document_encode(&oci_state_schema, &state));
		add_row(&cells, &state);
	}
	if (option_given(arguments, "quiet"))
		return print_text(builder_text(&names), err);
	return json ? print_json(array, 0, err) : print_table(cells, columns, err);
}

const struct command command_state = {
	.name = "state",
	.operands = "ID",
	.min_operands = 1,
	.max_operands = 1,
	.run = show_one,
};

static const struct option list_options[] = {
	{ "format", 'f', "table|json", "the form of the output" },
	{ "quiet", 'q', NULL, "only the ids" },
	{ 0 },
};

const struct command command_list = {
	.name = "list",
	.options = list_options,
	.run = show_all,
};
