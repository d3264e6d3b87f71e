#include "tools/explain_wall.h"

#include "base/document.h"
#include "base/text.h"
#include "policy/isolation/walls.h"

const char *wall_as_text(const struct policy *policy)
{
	const struct wall *wall = wall_of(policy->isolation);
	struct builder out = { 0 };

	if (wall == &wall_namespaces)
		return "";
	builder_format(&out, "\nIsolation \"%s\": %s.\n", wall->name, wall->summary);
	for (const struct setting *setting = setting_table; setting->key; setting++) {
		struct wall_setting row = wall_setting_of(wall, setting);

		if (row.only)
			builder_format(&out, "  %-16s only %s, as %s\n", row.key, row.only, row.how);
		else if (!text_equal(row.how, wall_setting_of(&wall_namespaces, setting).how))
			builder_format(&out, "  %-16s %s\n", row.key, row.how);
	}
	return builder_text(&out);
}

struct json *wall_as_json(const struct policy *policy)
{
	const struct wall *wall = wall_of(policy->isolation);
	struct json *document = json_new(policy->hardened ? JSON_OBJECT : JSON_NULL);

	if (!policy->hardened)
		return document;
	json_append(document, "name", json_string(wall->name));
	json_append(document, "engine", json_string(policy->isolation_engine));

	struct json *rows = json_append(document, "settings", json_new(JSON_OBJECT));

	for (const struct setting *setting = setting_table; setting->key; setting++) {
		struct wall_setting row = wall_setting_of(wall, setting);
		struct json *object = json_append(rows, row.key, json_new(JSON_OBJECT));

		json_append(object, "how", json_string(row.how));
		json_append(object, "only", json_string(row.only));
	}
	return document;
}
