/* The entries of `allow-hosts`: how they are parsed, and which names and addresses they permit. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/config/host_rules.h"

#define FAIL(...) (print_error(__VA_ARGS__), _fail(__FILE__, __LINE__))

struct question {
	const char *rules, *host;
	uint16_t port;
	bool allowed;
};

static host_rules rules_of(const char *list)
{
	host_rules rules = { 0 };
	struct error err;

	if (host_rules_parse(strings_split(list, ","), &rules, &err) < 0)
		FAIL("%s", err.message);
	return rules;
}

static void check_address(bool (*allow)(host_rules, const struct in6_addr *, uint16_t),
			  struct question question)
{
	struct in6_addr address;

	assert_true(address_parse(question.host, &address));
	if (allow(rules_of(question.rules), &address, question.port) != question.allowed)
		FAIL("%s port %u under \"%s\"", question.host, question.port, question.rules);
}

static void malformed_rules_are_refused_with_their_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "expected a host" },
		{ ".", "expected a host" },
		{ ":443", "expected a host" },
		{ "a..example.com", "expected a host" },
		{ ".example.com", "expected a host" },
		{ "example.com..", "expected a host" },
		{ "example.com/simple", "expected a host" },
		{ "user@example.com", "expected a host" },
		{ "exa mple.com", "expected a host" },
		{ "b\xc3\xbc"
		  "cher.example",
		  "expected a host" },
		{ "127.1", "expected a host" },
		{ "2130706433", "expected a host" },
		{ "010.0.0.1", "expected a host" },
		{ "*.192.0.2.1", "expected a host" },
		{ "*.", "expected a host" },
		{ "[fe80::1%eth0]", "expected a host" },
		{ "https://example.com", "not a URL" },
		{ "*", "a star" },
		{ "*example.com", "a star" },
		{ "a.*.example.com", "a star" },
		{ "example.com:", "port" },
		{ "example.com:0", "port" },
		{ "example.com:65536", "port" },
		{ "example.com:+80", "port" },
		{ "2001:db8::1", "brackets" },
		{ "[192.0.2.1]", "brackets" },
		{ "[2001:db8::1", "expected [ADDRESS]" },
		{ "[2001:db8::1]443", "expected [ADDRESS]" },
		{ "[2001:db8::/32]/32", "expected [ADDRESS]" },
		{ "192.0.2.0/33", "prefix length" },
		{ "192.0.2.0/", "prefix length" },
		{ "192.0.2.1/24", "bits set" },
		{ "[::ffff:0:0/90]", "bits set" },
	};
	struct error err;

	(void)state;
	FOR_EACH_IN_ARRAY (each, cases)
		if (host_rule_check((*each)[0], &err) != -EINVAL || !strstr(err.message, (*each)[1]))
			FAIL("\"%s\": %s", (*each)[0], err.message);
}

static void lengths_are_bounded(void **state)
{
	const char *label = text_format("a%062d", 0), *three = text_format("%s.%s.%s", label, label, label);
	oci_strings many = { 0 };
	host_rules rules = { 0 };
	struct error err;

	(void)state;
	assert_int_equal(host_rule_check(text_format("*.%s.%.61s.:65535", three, label), &err), 0);
	assert_int_equal(host_rule_check(text_format("%s.%.62s", three, label), &err), -EINVAL);
	assert_int_equal(host_rule_check(text_format("%sa.com", label), &err), -EINVAL);
	assert_int_equal(host_rule_check(text_format("%s.%s", three, three), &err), -EINVAL);
	while (many.count <= HOST_RULES_MAX)
		LIST_APPEND(many, "example.com");
	assert_int_equal(host_rules_parse(many, &rules, &err), -E2BIG);
}

static void names_match_by_whole_labels_and_port(void **state)
{
	static const struct question cases[] = {
		{ "", "example.com", 443, false },
		{ "Example.COM.", "eXample.com", 443, true },
		{ "example.com", "example.com.", 443, true },
		{ "example.com", "example.com", 80, false },
		{ "example.com:80", "example.com", 443, false },
		{ "example.com:80", "example.com", 0, true },
		{ "example.com:80,example.org", "example.org", 80, false },
		{ "example.com", "www.example.com", 443, false },
		{ "example.com", "badexample.com", 443, false },
		{ "example.com", "example.com.example.org", 443, false },
		{ "*.example.com", "a.example.com", 443, true },
		{ "*.example.com", "a.b.example.com", 443, true },
		{ "*.example.com", "example.com", 443, false },
		{ "*.example.com", "badexample.com", 443, false },
		{ "0.0.0.0/0", "example.com", 443, false },
	};
	char name[HOST_NAME_SIZE];

	(void)state;
	FOR_EACH_IN_ARRAY (each, cases) {
		assert_true(host_name_parse(each->host, strlen(each->host), name));
		if (host_rules_allow_name(rules_of(each->rules), name, each->port) != each->allowed)
			FAIL("%s port %u under \"%s\"", each->host, each->port, each->rules);
	}
	assert_false(host_name_parse("example.org\0.example.com", 24, name));
}

static void answers_must_be_public(void **state)
{
	oci_strings reserved = strings_split(
		"0.0.0.0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.100.100.200 100.127.255.255 "
		"127.0.0.1 "
		"127.255.255.255 168.63.129.16 169.254.0.0 169.254.169.254 172.16.0.0 172.31.255.255 "
		"192.0.0.192 "
		"192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 224.0.0.1 240.0.0.1 255.255.255.255 "
		":: ::1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b:1::1 2001::1 2002:a00:1:: fc00:: fd00:ec2::254 "
		"fe80::1 "
		"febf::1 fec0::1 ff02::1",
		" ");
	oci_strings public = strings_split(
		"1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
		"169.253.255.255 "
		"169.255.0.0 172.15.255.255 172.32.0.0 192.0.2.1 192.167.255.255 192.169.0.0 223.255.255.255 "
		"2001:db8::1 2003::1",
		" ");

	(void)state;
	for (int allowed = 0; allowed <= 1; allowed++)
		FOR_EACH (address, *(allowed ? &public : &reserved)) {
			oci_strings forms = STRINGS(*address, text_format("::ffff:%s", *address),
						    text_format("64:ff9b::%s", *address));

			forms.count = strchr(*address, ':') ? 1 : forms.count;
			FOR_EACH (form, forms) {
				struct question question = {
					.rules = "example.com", .host = *form, .port = 443, .allowed = allowed
				};

				check_address(host_rules_allow_answer, question);
				question.rules = "0.0.0.0/0,[::/0]";
				check_address(host_rules_allow_answer, question);
				check_address(host_rules_allow_address, question);
			}
		}
}

static void a_listed_range_admits_its_answers(void **state)
{
	static const struct question cases[] = {
		{ "10.1.2.3", "10.1.2.3", 5432, true },
		{ "10.1.2.3", "::ffff:10.1.2.3", 443, true },
		{ "[::ffff:10.1.2.3]", "10.1.2.3", 443, true },
		{ "10.1.2.3", "10.1.2.4", 443, false },
		{ "10.1.2.3:5432", "10.1.2.3", 5432, true },
		{ "10.1.2.3:5432", "10.1.2.3", 22, false },
		{ "10.0.0.0/8", "10.255.0.1", 443, true },
		{ "10.0.0.0/9", "10.128.0.0", 443, false },
		{ "10.0.0.0/7", "10.0.0.1", 443, false },
		{ "[fd00::]/8", "fd00::1", 443, true },
		{ "127.0.0.1", "::1", 443, false },
	};

	(void)state;
	FOR_EACH_IN_ARRAY (each, cases)
		check_address(host_rules_allow_answer, *each);
}

static void a_bare_address_needs_its_own_rule(void **state)
{
	static const struct question cases[] = {
		{ "", "192.0.2.1", 443, false },
		{ "example.com", "192.0.2.1", 443, false },
		{ "192.0.2.1", "192.0.2.1", 443, true },
		{ "192.0.2.1", "192.0.2.1", 80, false },
		{ "192.0.2.128/25:80", "192.0.2.255", 80, true },
		{ "192.0.2.128/25:80", "192.0.2.127", 80, false },
		{ "[2001:db8::/32]:80", "2001:db8:1::1", 80, true },
		{ "[::/0]", "192.0.2.1", 443, false },
		{ "0.0.0.0/0", "2001:db8::1", 443, false },
	};

	(void)state;
	FOR_EACH_IN_ARRAY (each, cases)
		check_address(host_rules_allow_address, *each);
}

static void a_rule_covers_only_what_it_permits(void **state)
{
	static const struct {
		const char *wide, *narrow;
		bool covers;
	} cases[] = {
		{ "example.com", "EXAMPLE.com:443", true }, { "example.com", "example.com:80", false },
		{ "example.com", "*.example.com", false },  { "*.example.com", "a.example.com", true },
		{ "*.example.com", "*.example.com", true }, { "*.example.com", "*.a.example.com", true },
		{ "*.example.com", "example.com", false },  { "*.a.example.com", "*.example.com", false },
		{ "*.example.com", "192.0.2.1", false },    { "10.0.0.0/8", "10.1.0.0/16:443", true },
		{ "10.0.0.0/16", "10.0.0.0/8", false },     { "10.0.0.0/8:443", "10.1.2.3", false },
		{ "0.0.0.0/0", "0.0.0.0/0", true },         { "0.0.0.0/0", "192.0.2.1", true },
		{ "0.0.0.0/0", "169.254.169.254", false },  { "0.0.0.0/0", "10.0.0.0/8", false },
		{ "[::/0]", "192.0.2.1", false },           { "[::/0]", "[64:ff9b::a00:1]", false },
		{ "0.0.0.0/0", "example.com", false },      { "*", "*", false },
	};

	(void)state;
	FOR_EACH_IN_ARRAY (each, cases)
		if (host_rule_covers(each->wide, each->narrow) != each->covers)
			FAIL("%s and %s", each->wide, each->narrow);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(malformed_rules_are_refused_with_their_cause),
		cmocka_unit_test(lengths_are_bounded),
		cmocka_unit_test(names_match_by_whole_labels_and_port),
		cmocka_unit_test(answers_must_be_public),
		cmocka_unit_test(a_listed_range_admits_its_answers),
		cmocka_unit_test(a_bare_address_needs_its_own_rule),
		cmocka_unit_test(a_rule_covers_only_what_it_permits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
