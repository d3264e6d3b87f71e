/* Entries of `allow-hosts`, one on each line. The lines also serve as the names and addresses asked about. */
#include "fuzz.h"

#include "policy/config/host_rules.h"

#define MAX_LINES 8

static host_rules parsed(const char *text)
{
	host_rules rules = { 0 };
	struct error err;

	REQUIRE(host_rules_parse((oci_strings)STRINGS(text), &rules, &err) == 0);
	return rules;
}

static void require_covered(host_rules wide, host_rules narrow, const char *asked)
{
	uint16_t port = narrow.items[0].port;
	char name[HOST_NAME_SIZE];
	struct in6_addr address;

	if (host_name_parse(asked, strlen(asked), name) && host_rules_allow_name(narrow, name, port))
		REQUIRE(host_rules_allow_name(wide, name, port));
	if (address_parse(asked, &address) && host_rules_allow_address(narrow, &address, port))
		REQUIRE(host_rules_allow_address(wide, &address, port));
}

static void fuzz(const char *text, size_t length)
{
	oci_strings lines = strings_split(text_copy_part(text, length), "\n"), valid = { 0 };
	struct error err;

	lines.count = lines.count < MAX_LINES ? lines.count : MAX_LINES;
	FOR_EACH (line, lines)
		if (accepted(host_rule_check(*line, &err), &err))
			LIST_APPEND(valid, *line);
	FOR_EACH (wide, valid) {
		REQUIRE(host_rule_covers(*wide, *wide));
		FOR_EACH (narrow, valid)
			if (host_rule_covers(*wide, *narrow))
				FOR_EACH (asked, lines)
					require_covered(parsed(*wide), parsed(*narrow), *asked);
	}
}
