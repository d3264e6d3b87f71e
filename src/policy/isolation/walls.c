#include "policy/isolation/walls.h"

#include <string.h>

#include "policy/isolation/own_kernel.h"
#include "policy/profile/rewrite.h"

static const struct wall *const walls[ISOLATION_COUNT] = {
	[ISOLATION_NAMESPACES] = &wall_namespaces,
	[ISOLATION_GVISOR] = &wall_gvisor,
	[ISOLATION_WASM] = &wall_wasm,
	[ISOLATION_MICROVM] = &wall_microvm,
};

const struct wall *wall_of(enum isolation isolation)
{
	return walls[isolation];
}

bool wall_needs_engine(const struct wall *wall)
{
	return wall->engines[0].program != NULL;
}

const struct wall_engine *wall_engine_at(const struct wall *wall, const char *path)
{
	for (const struct wall_engine *engine = wall->engines; engine->program; engine++)
		if (text_after(basename(path), engine->program))
			return engine;
	return NULL;
}

const char *wall_programs(const struct wall *wall)
{
	oci_strings names = { 0 };

	for (const struct wall_engine *engine = wall->engines; engine->program; engine++)
		LIST_APPEND(names, engine->program);
	return strings_join(names, " or ");
}

const char *wall_packages(const struct wall *wall)
{
	oci_strings names = { 0 };

	for (const struct wall_engine *engine = wall->engines; engine->program; engine++)
		LIST_APPEND(names, engine->package);
	return strings_join(names, " or ");
}

struct wall_setting wall_setting_of(const struct wall *wall, const struct setting *setting)
{
	for (const struct wall_setting *row = wall->settings; row->key; row++)
		if (text_equal(row->key, setting->key))
			return row->how || wall == &wall_namespaces
				       ? *row
				       : wall_setting_of(&wall_namespaces, setting);
	return (struct wall_setting){ .key = setting->key,
				      .how = "this wall does not enforce it",
				      .only = setting->agent };
}

const char *wall_refusal(const struct settings *settings, const struct setting *setting)
{
	const struct wall *wall = wall_of(settings->isolation);
	struct wall_setting row = wall_setting_of(wall, setting);

	if (!row.only || text_equal(setting_text(setting, settings), row.only))
		return NULL;
	return text_format("\"%s\" under the isolation \"%s\": %s; set it to \"%s\", or choose another "
			   "\"isolation\"",
			   row.key, wall->name, row.how, row.only);
}

const char *wall_name_warning(const struct profile *profile)
{
	FOR_EACH_ISOLATION (isolation)
		if (wall_needs_engine(walls[isolation]) &&
		    text_equal(profile->name, walls[isolation]->name) &&
		    profile->settings.isolation != isolation &&
		    !strings_contain(profile->annotated, "isolation"))
			return text_format(
				"the profile \"%s\" is a file whose isolation is \"%s\"; for the wall "
				"of that name, write \"extends\": \"builtin:%s\" in it, or else "
				"rename it",
				profile->name, walls[profile->settings.isolation]->name, profile->name);
	return NULL;
}

void rewrite_isolation(struct rewrite *rewrite)
{
	const struct settings *settings = rewrite->settings;
	const struct engine_facts *engine = &rewrite->facts->engine;
	const struct wall *wall = wall_of(settings->isolation);

	for (const struct setting *setting = setting_table; setting->key; setting++) {
		const char *refusal = wall_refusal(settings, setting);

		if (refusal)
			refuse(rewrite, setting->key, "%s", refusal);
	}
	own_kernel_judge_peer(rewrite);
	rewrite->policy.isolation = settings->isolation;
	rewrite->policy.isolation_engine = engine->path;
	if (engine->problem)
		refuse(rewrite, "isolation-engine", "to start: %s", engine->problem);
	else if (wall->rewrite)
		wall->rewrite(rewrite);
}
