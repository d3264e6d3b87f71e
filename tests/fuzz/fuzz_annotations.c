/* Lines of KEY=VALUE as annotations: our settings, and systemd's properties in GVariant text. */
#include "fuzz.h"

#include "linux/cgroup/unit.h"
#include "policy/profile/profile.h"

static void annotate(const char *name, oci_pairs annotations, bool overridable)
{
	struct profile base, profile;
	struct error err;

	REQUIRE(profile_builtin(name, &base, &err) == 0);
	if (overridable)
		base.settings.overridable = setting_keys();
	profile = base;
	if (!accepted(profile_annotate(&profile, annotations, &err), &err) || overridable)
		return;
	for (const struct setting *setting = setting_table; base.hardened && setting->key; setting++)
		REQUIRE(!setting_loosens(setting, &profile.settings, &base.settings));
}

static void fuzz(const char *text, size_t length)
{
	oci_strings lines = strings_split(text_copy_part(text, length), "\n");
	unit_properties properties = { 0 };
	oci_pairs annotations = { 0 };
	struct error err;

	FOR_EACH (line, lines) {
		const char *key = text_copy_part(*line, strcspn(*line, "=")), *sign = strchr(*line, '=');

		if (!pairs_get(annotations, key))
			LIST_APPEND(annotations, (struct oci_pair){ key, sign ? sign + 1 : "" });
	}
	annotate("agent", annotations, false);
	annotate("strict", annotations, false);
	annotate("agent", annotations, true);
	accepted(unit_add_annotations(&properties, annotations, &err), &err);
}
