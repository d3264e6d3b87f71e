#include "tools/setting_options.h"

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"

const struct option *options_with_settings(const struct option *own, size_t count)
{
	OCI_LIST(struct option) options = { 0 };

	for (size_t i = 0; i < count; i++)
		LIST_APPEND(options, own[i]);
	for (const struct setting *setting = setting_table; setting->key; setting++)
		LIST_APPEND(options, (struct option){ .name = setting->key,
						      .value = setting->kind == SETTING_LIST       ? "LIST"
							       : setting->kind == SETTING_PATTERNS ? "REGEX"
												   : "VALUE",
						      .help = setting->meaning });
	LIST_APPEND(options, (struct option){ 0 });
	return options.items;
}

static bool names_file(const struct setting *setting, const char *text)
{
	if (text_empty(text) || text_equal(text, "none"))
		return false;
	return setting->kind == SETTING_PATH ||
	       (setting->kind == SETTING_LOG && !text_equal(text, "journal"));
}

int setting_options_apply(const struct arguments *arguments, struct settings *settings, oci_strings *keys,
			  struct error *err)
{
	for (const struct setting *setting = setting_table; setting->key; setting++) {
		const char *text = option_value(arguments, setting->key);

		if (!text)
			continue;
		if (setting->kind == SETTING_LIST)
			text = strings_join(option_values(arguments, setting->key), ",");
		if (names_file(setting, text))
			TRY(path_from_cwd(text, &text, err));

		oci_strings values = setting->kind == SETTING_PATTERNS
					     ? option_values(arguments, setting->key)
					     : (oci_strings)STRINGS(text);

		FOR_EACH (value, values)
			if (setting_set(setting, *value, settings, err) < 0)
				return fail_within(err, "--%s", setting->key);
		LIST_APPEND(*keys, setting->key);
	}
	return 0;
}
