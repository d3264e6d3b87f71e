/* The list of what a profile did. */
#include <stdarg.h>
#include <stdio.h>

#include "base/document.h"
#include "policy/profile/rewrite.h"

static const char *const kind_names[] = {
	[CHANGE_REWRITE] = "rewrite",
	[CHANGE_REFUSAL] = "refusal",
	[CHANGE_NOTE] = "note",
};

void change_add(struct rewrite *rewrite, enum change_kind kind, const char *setting, const char *format, ...)
{
	char text[800];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	LIST_APPEND(rewrite->changes,
		    (struct change){ .kind = kind, .setting = setting, .text = text_copy(text) });
}

int changes_check(const struct profile *profile, change_list changes, struct error *err)
{
	FOR_EACH (change, changes)
		if (change->kind == CHANGE_REFUSAL)
			return fail_as(
				err, ERROR_REFUSAL,
				fail(err, EPERM, "profile \"%s\" refuses %s", profile->name, change->text));
	return 0;
}

struct json *changes_to_json(change_list changes)
{
	struct json *array = json_new(JSON_ARRAY);

	FOR_EACH (change, changes) {
		struct json *object = json_append(array, NULL, json_new(JSON_OBJECT));

		json_append(object, "kind", json_string(kind_names[change->kind]));
		json_append(object, "setting", json_string(change->setting));
		json_append(object, "text", json_string(change->text));
	}
	return array;
}

int changes_from_json(const struct json *saved, change_list *changes, struct error *err)
{
	change_list result = { 0 };

	for (const struct json *item = saved ? saved->first : NULL; item; item = item->next) {
		struct change change = { .kind = CHANGE_NOTE,
					 .setting = json_text(json_member(item, "setting")),
					 .text = json_text(json_member(item, "text")) };

		if (!change.text)
			return fail(err, EINVAL, "the container's saved changes are damaged");
		FOR_EACH_IN_ARRAY (name, kind_names)
			if (text_equal(*name, json_text(json_member(item, "kind"))))
				change.kind = (enum change_kind)(name - kind_names);
		LIST_APPEND(result, change);
	}
	*changes = result;
	return 0;
}
