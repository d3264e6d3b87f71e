/* The built-in profiles, annotations, and the form in which a profile is saved. */
#include "policy/profile/profile.h"

#include "base/document.h"
#include "base/list.h"
#include "base/spelling.h"
#include "base/text.h"

/* The profiles that are another one with a few settings changed. Each row sets one. */
static const struct {
	const char *name, *base, *key, *value;
} derived[] = {
	{ "dev", "agent", "rootfs", "engine" },
	{ "dev", "agent", "capabilities", "CHOWN,DAC_OVERRIDE,FOWNER,SETUID,SETGID,KILL" },
	{ "service", "dev", "inbound", INBOUND_ANY },
	{ "gvisor", "agent", "isolation", "gvisor" },
	{ "microvm", "agent", "isolation", "microvm" },
	{ "wasm", "agent", "isolation", "wasm" },
};

oci_strings profile_builtin_names(void)
{
	static const char *names[] = { DEFAULT_PROFILE, "dev",     "service", "strict",
				       "gvisor",        "microvm", "wasm",    "oci" };

	return (oci_strings){ names, ARRAY_SIZE(names), 0 };
}

static int builtin_settings(const char *name, struct settings *settings, struct error *err)
{
	bool strict = text_equal(name, "strict"), is_derived = false;

	FOR_EACH_IN_ARRAY (row, derived) {
		if (!text_equal(row->name, name))
			continue;
		if (!is_derived)
			TRY(builtin_settings(row->base, settings, err));
		is_derived = true;
		TRY(setting_set(setting_find(row->key), row->value, settings, err));
	}
	for (const struct setting *setting = setting_table; !is_derived && setting->key; setting++)
		TRY(setting_set(setting, strict ? setting->strict : setting->agent, settings, err));
	return 0;
}

int profile_builtin(const char *name, struct profile *profile, struct error *err)
{
	struct profile builtin = { .name = name, .hardened = !text_equal(name, "oci") };

	if (!strings_contain(profile_builtin_names(), name))
		return fail(err, ENOENT, "there is no built-in profile \"%.100s\"; there are %s", name,
			    strings_join(profile_builtin_names(), ", "));
	if (builtin.hardened)
		TRY(builtin_settings(name, &builtin.settings, err));
	*profile = builtin;
	return 0;
}

static int apply_annotation(const struct profile *base, const char *key, const char *value,
			    struct profile *profile, struct error *err)
{
	const struct setting *setting = setting_find(key);

	if (!setting)
		return fail(err, EINVAL, "unknown setting; the nearest is " ANNOTATION_PREFIX "%s",
			    nearest_word(key, setting_keys()));
	if (!base->hardened)
		return fail(
			err, EINVAL,
			"profile \"%s\" has no settings; remove the annotation, or use a hardened profile",
			base->name);
	if (setting->flags & SETTING_NEVER_BY_ANNOTATION)
		return fail(err, EPERM, "\"%s\" is never set by an annotation; set it in a profile", key);
	TRY(setting_set(setting, value, &profile->settings, err));
	if (setting_loosens(setting, &profile->settings, &base->settings) &&
	    !strings_contain(base->settings.overridable, key))
		return fail(err, EPERM,
			    "profile \"%s\" refuses to loosen \"%s\" from %.200s to %.200s; change it in the "
			    "profile, or list \"%s\" in its \"overridable\"",
			    base->name, key, setting_text(setting, &base->settings),
			    setting_text(setting, &profile->settings), key);
	if (!strings_contain(profile->annotated, key))
		LIST_APPEND(profile->annotated, setting->key);
	return 0;
}

int profile_annotate(struct profile *profile, oci_pairs annotations, struct error *err)
{
	struct profile result = *profile;

	LIST_UNSHARE(result.annotated);
	FOR_EACH (annotation, annotations) {
		const char *key = text_after(annotation->key, ANNOTATION_PREFIX);

		if (key && apply_annotation(profile, key, annotation->value ?: "", &result, err) < 0)
			return fail_within(err, "annotation %.100s", annotation->key);
	}
	*profile = result;
	return 0;
}

oci_strings profile_annotation_names(void)
{
	oci_strings names = { 0 };

	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (!(setting->flags & SETTING_NEVER_BY_ANNOTATION))
			LIST_APPEND(names, text_format(ANNOTATION_PREFIX "%s", setting->key));
	return names;
}

struct json *profile_to_json(const struct profile *profile)
{
	struct json *saved = json_new(JSON_OBJECT);

	json_append(saved, "name", json_string(profile->name));
	json_append(saved, "hardened", json_bool(profile->hardened));

	struct json *settings = json_append(saved, "settings", json_new(JSON_OBJECT));

	for (const struct setting *setting = setting_table; profile->hardened && setting->key; setting++)
		json_append(settings, setting->key, setting_json(setting, &profile->settings));
	json_append(saved, "annotated", json_strings(profile->annotated));
	return saved;
}

static const struct json *member_of_type(const struct json *object, const char *key, enum json_type type)
{
	const struct json *member = json_member(object, key);

	return member && member->type == type ? member : NULL;
}

int profile_from_json(const struct json *saved, struct profile *profile, struct error *err)
{
	const struct json *name = member_of_type(saved, "name", JSON_STRING),
			  *hardened = member_of_type(saved, "hardened", JSON_BOOL),
			  *settings = member_of_type(saved, "settings", JSON_OBJECT),
			  *annotated = member_of_type(saved, "annotated", JSON_ARRAY);
	struct profile result;

	if (!name || !hardened || !settings || !annotated)
		return fail(err, EINVAL, "the container's saved profile is damaged");
	TRY(profile_builtin(hardened->boolean ? DEFAULT_PROFILE : "oci", &result, err));
	result.name = name->text;
	for (const struct json *value = settings->first; value; value = value->next) {
		const struct setting *setting = setting_find(value->key);

		if (!setting)
			return fail(err, EINVAL,
				    "the container's profile has the setting \"%s\", which needs a newer "
				    "agentbox",
				    value->key);
		if (setting_set_json(setting, value, &result.settings, err) < 0)
			return fail_within(err, "the container's saved profile: \"%s\"", value->key);
	}
	for (const struct json *key = annotated->first; key; key = key->next)
		if (key->type == JSON_STRING)
			LIST_APPEND(result.annotated, key->text);
	*profile = result;
	return 0;
}

int profile_from_container(const struct json *saved, struct profile *profile, struct error *err)
{
	TRY(profile_from_json(saved, profile, err));
	if (!json_member(json_member(saved, "settings"), "userns"))
		profile->settings.userns = USERNS_HOST;
	return 0;
}
