/* How each kind of setting is read, written and compared. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "policy/config/patterns.h"
#include "policy/config/proxy.h"
#include "policy/profile/quantity.h"
#include "policy/profile/settings.h"

#define MAX_LIST_ITEMS 1024

static int unexpected(const char *expected, const char *text, struct error *err)
{
	return fail(err, EINVAL, "expected %s, got \"%.64s\"", expected, text);
}

static int read_choice(const struct setting *setting, const char *text, void *value, struct error *err)
{
	oci_strings names = { 0 };

	for (unsigned i = 0; setting->choices[i]; i++) {
		if (strcasecmp(text, setting->choices[i]) == 0) {
			*(unsigned *)value = i;
			return 0;
		}
		LIST_APPEND(names, setting->choices[i]);
	}
	return unexpected(strings_join(names, " or "), text, err);
}

static const char *write_choice(const struct setting *setting, const void *value)
{
	return setting->choices[*(const unsigned *)value];
}

static bool choice_exceeds(const struct setting *setting, const void *value, const void *base)
{
	if (setting->flags & SETTING_UNORDERED)
		return *(const unsigned *)value != *(const unsigned *)base;
	return *(const unsigned *)value > *(const unsigned *)base;
}

static int read_bool(const struct setting *setting, const char *text, void *value, struct error *err)
{
	static const char *const spellings[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	(void)setting;
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		if (strcasecmp(text, spellings[i]) == 0) {
			*(bool *)value = i % 2;
			return 0;
		}
	return unexpected("true or false", text, err);
}

static const char *write_bool(const struct setting *setting, const void *value)
{
	(void)setting;
	return *(const bool *)value ? "true" : "false";
}

static bool bool_exceeds(const struct setting *setting, const void *value, const void *base)
{
	(void)setting;
	return *(const bool *)value && !*(const bool *)base;
}

static const char *count_text(uint64_t count)
{
	return text_format("%" PRIu64, count);
}

static const struct notation {
	bool (*parse)(const char *text, uint64_t *number);
	const char *(*text)(uint64_t number);
	const char *expected;
} notations[] = {
	[SETTING_SIZE] = { parse_size, size_text, "a size such as 512MiB, or none" },
	[SETTING_COUNT] = { parse_count, count_text, "a whole number, or none" },
	[SETTING_FRACTION] = { parse_fraction, fraction_text, "a number such as 1.5 or 500m, or none" },
	[SETTING_DURATION] = { parse_duration, duration_text, "a duration such as 90s or 1m30s, or none" },
};

static int read_limit(const struct setting *setting, const char *text, void *value, struct error *err)
{
	const struct notation *notation = &notations[setting->kind];
	uint64_t min = setting->min ?: 1, number = NO_LIMIT;

	if (strcasecmp(text, "none") != 0) {
		if (!notation->parse(text, &number))
			return unexpected(notation->expected, text, err);
		if (number < min)
			return unexpected(text_format("at least %s, or none", notation->text(min)), text,
					  err);
		if (setting->max && number > setting->max)
			return unexpected(text_format("at most %s, or none", notation->text(setting->max)),
					  text, err);
	}
	*(uint64_t *)value = number;
	return 0;
}

static const char *write_limit(const struct setting *setting, const void *value)
{
	uint64_t number = *(const uint64_t *)value;

	return number == NO_LIMIT ? "none" : notations[setting->kind].text(number);
}

static bool limit_exceeds(const struct setting *setting, const void *value, const void *base)
{
	uint64_t number = *(const uint64_t *)value, limit = *(const uint64_t *)base;

	(void)setting;
	return limit != NO_LIMIT && (number == NO_LIMIT || number > limit);
}

static int read_user(const struct setting *setting, const char *text, void *value, struct error *err)
{
	const char *colon = strchr(text, ':');
	uint64_t uid = 0, gid = 0;
	bool set = strcasecmp(text, "engine") != 0;

	(void)setting;
	if (set && (!parse_uint(text_copy_part(text, strcspn(text, ":")), UINT32_MAX - 1, &uid) ||
		    !parse_uint(colon ? colon + 1 : text, UINT32_MAX - 1, &gid)))
		return unexpected("engine, or numbers such as 65534:65534", text, err);
	*(struct user_choice *)value =
		(struct user_choice){ .set = set, .uid = (uint32_t)uid, .gid = (uint32_t)gid };
	return 0;
}

static const char *write_user(const struct setting *setting, const void *value)
{
	const struct user_choice *user = value;

	(void)setting;
	return user->set ? text_format("%" PRIu32 ":%" PRIu32, user->uid, user->gid) : "engine";
}

/* No user is stricter than another, since each may own different files. So any change counts as looser. */
static bool user_differs(const struct setting *setting, const void *value, const void *base)
{
	const struct user_choice *a = value, *b = base;

	(void)setting;
	return a->set != b->set || a->uid != b->uid || a->gid != b->gid;
}

static bool says_nothing(oci_strings items)
{
	FOR_EACH (item, items)
		if (*text_trim(*item) && strcasecmp(text_trim(*item), "none") != 0)
			return false;
	return true;
}

static int read_items(const struct setting *setting, oci_strings items, void *value, struct error *err)
{
	oci_strings list = { 0 };

	if (items.count > MAX_LIST_ITEMS)
		return fail(err, E2BIG, "more than the limit of %d items", MAX_LIST_ITEMS);
	if (says_nothing(items))
		items.count = 0;
	FOR_EACH (written, items) {
		const char *item = text_trim(*written);

		if (!*item)
			continue;
		TRY(setting->read_item(&item, err));
		if (!strings_contain(list, item))
			LIST_APPEND(list, item);
	}
	list.capacity = 0; /* copies share the items, so an append must reallocate */
	*(oci_strings *)value = list;
	return 0;
}

static int read_list(const struct setting *setting, const char *text, void *value, struct error *err)
{
	return read_items(setting, strings_split(text, ","), value, err);
}

static const char *write_list(const struct setting *setting, const void *value)
{
	const oci_strings *list = value;

	(void)setting;
	return list->count ? strings_join(*list, ",") : "none";
}

static bool list_covers(const struct setting *setting, oci_strings list, const char *item)
{
	FOR_EACH (wide, list)
		if (text_equal(*wide, item) || (setting->covers && setting->covers(*wide, item)))
			return true;
	return false;
}

static bool list_exceeds(const struct setting *setting, const void *value, const void *base)
{
	FOR_EACH (item, *(const oci_strings *)value)
		if (!list_covers(setting, *(const oci_strings *)base, *item))
			return true;
	return false;
}

/* A new pattern must not switch off the inherited ones, so only `none` does. Blanks are part of a pattern. */
static int add_pattern(const char *pattern, bool may_be_list, oci_strings *list, struct error *err)
{
	if (strcasecmp(text_trim(pattern), "none") == 0) {
		*list = (oci_strings){ 0 };
		return 0;
	}
	TRY(pattern_check(pattern, may_be_list, err));
	if (strings_contain(*list, pattern))
		return 0;
	if (list->count == MAX_PATTERNS)
		return fail(err, E2BIG, "more than the limit of %d patterns", MAX_PATTERNS);
	LIST_APPEND(*list, pattern);
	list->capacity = 0; /* as in read_items */
	return 0;
}

static int read_pattern(const struct setting *setting, const char *text, void *value, struct error *err)
{
	(void)setting;
	return add_pattern(text, true, value, err);
}

static int read_patterns(oci_strings items, oci_strings *list, struct error *err)
{
	if (items.count == 0)
		*list = items;
	FOR_EACH (item, items)
		TRY(add_pattern(*item, false, list, err));
	return 0;
}

static int read_log(const struct setting *setting, const char *text, void *value, struct error *err)
{
	(void)setting;
	if (text[0] != '/' && strcasecmp(text, "none") != 0 && strcasecmp(text, "journal") != 0)
		return unexpected("an absolute path, journal or none", text, err);
	*(const char **)value = text[0] == '/' ? text : strcasecmp(text, "journal") == 0 ? "journal" : NULL;
	return 0;
}

static int read_path(const struct setting *setting, const char *text, void *value, struct error *err)
{
	(void)setting;
	if (text[0] != '/' && strcasecmp(text, "none") != 0)
		return unexpected("an absolute path, or none", text, err);
	*(const char **)value = text[0] == '/' ? text : NULL;
	return 0;
}

static const char *write_log(const struct setting *setting, const void *value)
{
	(void)setting;
	return *(const char *const *)value ?: "none";
}

static int read_proxy(const struct setting *setting, const char *text, void *value, struct error *err)
{
	bool none = strcasecmp(text, "none") == 0,
	     from_environment = strcasecmp(text, PROXY_FROM_ENVIRONMENT) == 0;
	struct proxy proxy;

	(void)setting;
	if (!none && !from_environment)
		TRY(proxy_parse(text, &proxy, err));
	*(const char **)value = none ? NULL : from_environment ? PROXY_FROM_ENVIRONMENT : text;
	return 0;
}

static const char *write_proxy(const struct setting *setting, const void *value)
{
	return proxy_redacted(write_log(setting, value));
}

static bool log_differs(const struct setting *setting, const void *value, const void *base)
{
	return !text_equal(write_log(setting, value), write_log(setting, base));
}

/* No proxy is stricter than another, or than none. */
static bool proxy_differs(const struct setting *setting, const void *value, const void *base)
{
	return !text_equal(write_proxy(setting, value), write_proxy(setting, base));
}

static const struct kind_operations {
	int (*read)(const struct setting *setting, const char *text, void *value, struct error *err);
	const char *(*write)(const struct setting *setting, const void *value);
	bool (*exceeds)(const struct setting *setting, const void *value, const void *base);
} kinds[] = {
	[SETTING_CHOICE] = { read_choice, write_choice, choice_exceeds },
	[SETTING_BOOL] = { read_bool, write_bool, bool_exceeds },
	[SETTING_SIZE] = { read_limit, write_limit, limit_exceeds },
	[SETTING_COUNT] = { read_limit, write_limit, limit_exceeds },
	[SETTING_FRACTION] = { read_limit, write_limit, limit_exceeds },
	[SETTING_DURATION] = { read_limit, write_limit, limit_exceeds },
	[SETTING_USER] = { read_user, write_user, user_differs },
	[SETTING_LIST] = { read_list, write_list, list_exceeds },
	[SETTING_PATTERNS] = { read_pattern, write_list, list_exceeds },
	[SETTING_LOG] = { read_log, write_log, log_differs },
	[SETTING_PATH] = { read_path, write_log, log_differs },
	[SETTING_PROXY] = { read_proxy, write_proxy, proxy_differs },
};

static const void *value_in(const struct settings *settings, const struct setting *setting)
{
	return (const char *)settings + setting->offset;
}

static bool is_list(const struct setting *setting)
{
	return setting->kind == SETTING_LIST || setting->kind == SETTING_PATTERNS;
}

int setting_set(const struct setting *setting, const char *text, struct settings *settings, struct error *err)
{
	if (setting->kind != SETTING_PATTERNS)
		text = text_trim(text);
	return kinds[setting->kind].read(setting, text, (char *)settings + setting->offset, err);
}

int setting_set_json(const struct setting *setting, const struct json *value, struct settings *settings,
		     struct error *err)
{
	bool takes_numbers = !is_list(setting) || (setting->flags & SETTING_TAKES_NUMBERS);
	oci_strings items = { 0 };

	if (value->type == JSON_BOOL && setting->kind == SETTING_BOOL)
		return setting_set(setting, value->boolean ? "true" : "false", settings, err);
	if (value->type == JSON_STRING || (value->type == JSON_NUMBER && takes_numbers))
		return setting_set(setting, value->text, settings, err);
	if (!is_list(setting))
		return fail(err, EINVAL, "expected one value, such as \"%s\"", setting->agent);
	if (value->type != JSON_ARRAY)
		return fail(err, EINVAL, "expected a list of strings, or \"none\"");
	for (const struct json *item = value->first; item; item = item->next) {
		if (item->type != JSON_STRING && !(item->type == JSON_NUMBER && takes_numbers))
			return fail(err, EINVAL, "expected a string as item %zu", items.count + 1);
		LIST_APPEND(items, item->text);
	}

	void *list = (char *)settings + setting->offset;

	return setting->kind == SETTING_PATTERNS ? read_patterns(items, list, err)
						 : read_items(setting, items, list, err);
}

const char *setting_text(const struct setting *setting, const struct settings *settings)
{
	return kinds[setting->kind].write(setting, value_in(settings, setting));
}

struct json *setting_json(const struct setting *setting, const struct settings *settings)
{
	const void *value = value_in(settings, setting);

	if (is_list(setting))
		return json_strings(*(const oci_strings *)value);
	if (setting->kind == SETTING_BOOL)
		return json_bool(*(const bool *)value);
	return json_string(setting_text(setting, settings));
}

bool setting_loosens(const struct setting *setting, const struct settings *settings,
		     const struct settings *base)
{
	const void *value = value_in(settings, setting), *old = value_in(base, setting);

	if (setting->flags & SETTING_MORE_IS_TIGHTER)
		return kinds[setting->kind].exceeds(setting, old, value);
	return kinds[setting->kind].exceeds(setting, value, old);
}
