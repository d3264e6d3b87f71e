#include "policy/profile/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

#define MAX_DIGITS 19
#define MAX_EXPONENT 64
#define MILLION 1000000

/* A table runs from the largest unit down, and ends with a zeroed entry. The first spelling is printed. */
struct quantity_unit {
	uint64_t factor;
	const char *spellings[7];
};

static const struct quantity_unit size_units[] = {
	{ GIB * KIB, { "TiB", "Ti", "TB", "T" } },
	{ GIB, { "GiB", "Gi", "GB", "G" } },
	{ MIB, { "MiB", "Mi", "MB", "M" } },
	{ KIB, { "KiB", "Ki", "KB", "K" } },
	{ 1, { "B", "bytes", "" } },
	{ 0 },
};

static const struct quantity_unit duration_units[] = {
	{ 86400000, { "d", "day", "days" } },
	{ 3600000, { "h", "hr", "hour", "hours" } },
	{ 60000, { "m", "min", "minute", "minutes" } },
	{ 1000, { "s", "sec", "second", "seconds", "" } },
	{ 1, { "ms", "msec" } },
	{ 0 },
};

static const struct quantity_unit fraction_units[] = { { 1000, { "" } }, { 1, { "m" } }, { 0 } };

static uint64_t unit_factor(const struct quantity_unit *units, const char *name, size_t length)
{
	for (; units->factor; units++)
		for (const char *const *spelling = units->spellings; *spelling; spelling++)
			if (strlen(*spelling) == length && strncasecmp(*spelling, name, length) == 0)
				return units->factor;
	return 0;
}

/* Programs that write JSON may spell a number as 1.5e+09. Gives 0 if no exponent follows. */
static long read_exponent(const char **cursor)
{
	const char *text = *cursor;
	char *end;

	if (tolower((unsigned char)text[0]) != 'e' ||
	    !isdigit((unsigned char)text[1 + (text[1] == '+' || text[1] == '-')]))
		return 0;

	long exponent = strtol(text + 1, &end, 10);

	*cursor = end;
	return MAX(MIN(exponent, MAX_EXPONENT), -MAX_EXPONENT);
}

/* Reads a decimal number and its unit, rounding down, and moves `cursor` past them. */
static bool read_term(const char **cursor, const struct quantity_unit *units, uint64_t *value, bool *has_unit)
{
	const char *text = *cursor;
	unsigned __int128 number = 0;
	bool after_point = false;
	size_t digits = 0, length = 0;
	long exponent = 0;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !after_point); text++) {
		if (*text == '.') {
			after_point = true;
			continue;
		}
		if (++digits > MAX_DIGITS)
			return false;
		number = number * 10 + (unsigned)(*text - '0');
		exponent -= after_point;
	}
	exponent += read_exponent(&text);
	text += strspn(text, " ");
	while (isalpha((unsigned char)text[length]))
		length++;

	uint64_t factor = unit_factor(units, text, length);

	for (number *= factor; exponent < 0; exponent++)
		number /= 10;
	for (; exponent > 0 && number <= INT64_MAX; exponent--)
		number *= 10;
	if (digits == 0 || factor == 0 || number > INT64_MAX)
		return false;
	*value = (uint64_t)number;
	*has_unit = length > 0;
	*cursor = text + length + strspn(text + length, " ");
	return true;
}

static bool parse_one_term(const char *text, const struct quantity_unit *units, uint64_t *value)
{
	uint64_t result;
	bool has_unit;

	if (!read_term(&text, units, &result, &has_unit) || *text)
		return false;
	*value = result;
	return true;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	return parse_one_term(text, size_units, bytes);
}

bool parse_count(const char *text, uint64_t *count)
{
	static const struct quantity_unit in_millionths[] = { { MILLION, { "" } }, { 0 } };
	uint64_t millionths;

	if (!parse_one_term(text, in_millionths, &millionths) || millionths % MILLION != 0)
		return false;
	*count = millionths / MILLION;
	return true;
}

bool parse_fraction(const char *text, uint64_t *thousandths)
{
	return parse_one_term(text, fraction_units, thousandths);
}

bool parse_duration(const char *text, uint64_t *milliseconds)
{
	uint64_t total = 0, term;
	bool has_unit;

	if (parse_one_term(text, duration_units, milliseconds))
		return true;
	/* In a sum every term needs its unit: "1h30" could mean minutes or seconds. */
	do {
		if (!read_term(&text, duration_units, &term, &has_unit) || !has_unit ||
		    term > INT64_MAX - total)
			return false;
		total += term;
	} while (*text);
	*milliseconds = total;
	return true;
}

static const char *in_largest_unit(uint64_t value, const struct quantity_unit *units)
{
	while (units->factor > 1 && (value == 0 || value % units->factor != 0))
		units++;
	return text_format("%" PRIu64 "%s", value / units->factor, units->spellings[0]);
}

const char *size_text(uint64_t bytes)
{
	return in_largest_unit(bytes, size_units);
}

const char *duration_text(uint64_t milliseconds)
{
	return in_largest_unit(milliseconds, duration_units);
}

const char *fraction_text(uint64_t thousandths)
{
	char *text = text_format("%" PRIu64 ".%03" PRIu64, thousandths / 1000, thousandths % 1000);
	size_t length = strlen(text);

	while (text[length - 1] == '0')
		length--;
	text[length - (text[length - 1] == '.')] = '\0';
	return text;
}
