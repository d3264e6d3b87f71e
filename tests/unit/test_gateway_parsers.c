/* The gateway's parsers: DNS messages, the TLS ClientHello, resolv.conf, hosts, and its own events. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/arena.h"
#include "base/text.h"
#include "gateway/client_hello.h"
#include "gateway/name_files.h"
#include "protocol/gateway_messages.h"
#include "sys/file.h"

struct bytes {
	const uint8_t *at;
	size_t length;
};

#define BYTES(text) ((struct bytes){ .at = (const uint8_t *)(text), .length = sizeof(text) - 1 })

/* Label lengths are octal escapes, because a hex escape would swallow a following letter such as "e". */
#define QUERY "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define REPLY(flags, answers) "\x12\x34" flags "\0\1\0" answers "\0\0\0\0" NAME TYPE_A
#define FINE "\x81\x80"
#define NAME "\3wWw\7example\3com\0"
#define ASKED "\xc0\x0c"
#define TYPE_A "\0\1\0\1"
#define ADDRESS(owner, last) owner TYPE_A "\0\0\0\x3c\0\4\xc0\0\2" last
#define ALIAS(owner, size, target) owner "\0\5\0\1\0\0\0\x0a\0" size target

static const struct dns_question question = { .id = 0x1234, .type = DNS_TYPE_A, .name = "www.example.com" };

static const char *text_of(const struct in6_addr *addresses, size_t count)
{
	struct builder all = { 0 };
	char text[INET6_ADDRSTRLEN];

	for (size_t i = 0; i < count; i++) {
		address_format(&addresses[i], text);
		builder_format(&all, "%s%s", i ? " " : "", text);
	}
	return builder_text(&all);
}

static const char *name_in(struct bytes query)
{
	struct dns_question found;

	return dns_read_query(query.at, query.length, &found) ? text_copy(found.name) : "refused";
}

static void queries_are_read_strictly(void **state)
{
	struct bytes query = BYTES(QUERY NAME TYPE_A);

	(void)state;
	assert_string_equal(name_in(query), "www.example.com");
	while (query.length-- > 0)
		assert_string_equal(name_in(query), "refused");
	assert_string_equal(name_in(BYTES(QUERY "\13www.example\3com\0" TYPE_A)), "www?example.com");
	assert_string_equal(name_in(BYTES(QUERY "\4w\0\n\xff\3com\0" TYPE_A)), "w???.com");
	assert_string_equal(name_in(BYTES(QUERY "\3www\xc0\4" TYPE_A)), "refused");
	assert_string_equal(name_in(BYTES(QUERY NAME "\0\1\0\3")), "refused");
	assert_string_equal(name_in(BYTES(REPLY(FINE, "\0"))), "refused");
	assert_string_equal(name_in(BYTES("\x12\x34\1\0\0\2\0\0\0\0\0\0" NAME TYPE_A NAME TYPE_A)),
			    "refused");
}

static void the_longest_name_fits_and_no_longer_one(void **state)
{
	struct dns_question longest = question;
	uint8_t message[DNS_MESSAGE_SIZE] = { 0 };

	(void)state;
	memset(longest.name, 'a', HOST_NAME_SIZE - 1);
	longest.name[63] = longest.name[127] = longest.name[191] = '.';

	size_t length = dns_write_query(message, &longest);

	assert_string_equal(name_in((struct bytes){ .at = message, .length = length }), longest.name);
	message[12 + 192]++;
	memmove(message + length - 4, message + length - 5, 5);
	assert_string_equal(name_in((struct bytes){ .at = message, .length = length + 1 }), "refused");
}

static void a_reply_echoes_its_question(void **state)
{
	struct bytes query = BYTES(QUERY NAME TYPE_A "more");
	struct bytes found = BYTES(REPLY("\x85\x80", "\1") ADDRESS(ASKED, "\1")),
		     missing = BYTES(REPLY("\x85\x83", "\0"));
	struct in6_addr address = address_from_ipv4("\xc0\0\2\1");
	uint8_t message[DNS_MESSAGE_SIZE];
	struct dns_question asked;

	(void)state;
	memcpy(message, query.at, query.length);
	assert_true(dns_read_query(message, query.length, &asked));
	assert_int_equal(dns_write_reply(message, &asked, true, &address), found.length);
	assert_memory_equal(message, found.at, found.length);
	assert_int_equal(dns_write_reply(message, &asked, false, NULL), missing.length);
	assert_memory_equal(message, missing.at, missing.length);
}

static const char *addresses_in(struct bytes reply)
{
	static const char *const words[] = { "unrelated", "failed", "truncated" };
	struct dns_answer answer;
	enum dns_reply result = dns_read_reply(reply.at, reply.length, &question, &answer);

	return result == DNS_REPLY_ANSWERED ? text_of(answer.addresses, answer.count) : words[result];
}

static void replies_give_only_the_names_own_addresses(void **state)
{
	const struct {
		struct bytes reply;
		const char *expected;
	} cases[] = {
		{ BYTES(REPLY(FINE, "\2") ADDRESS(ASKED, "\1") ADDRESS(NAME, "\2")), "192.0.2.1 192.0.2.2" },
		{ BYTES(REPLY(FINE, "\2") ADDRESS("\5other\0", "\1") ADDRESS(ASKED, "\2")), "192.0.2.2" },
		{ BYTES(REPLY(FINE, "\3") ADDRESS("\1y\0", "\3") ALIAS("\1x\xc0\x10", "\3", "\1y\0")
				ALIAS(ASKED, "\4", "\1x\xc0\x10")),
		  "192.0.2.3" },
		{ BYTES(REPLY(FINE, "\1") ALIAS(ASKED, "\3", "\1y\0")), "" },
		{ BYTES(REPLY("\x81\x83", "\1") ADDRESS(ASKED, "\1")), "" },
		{ BYTES(REPLY(FINE, "\1") ALIAS(ASKED, "\2", ASKED)), "failed" },
		{ BYTES(REPLY(FINE, "\1") ADDRESS("\xc0\x21", "\1")), "failed" }, /* points at itself */
		{ BYTES(REPLY(FINE, "\1") ADDRESS("\xff\xff", "\1")), "failed" },
		{ BYTES(REPLY(FINE, "\1") ASKED TYPE_A "\0\0\0\0\0\3\1\2\3"), "failed" },
		{ BYTES(REPLY(FINE, "\2") ADDRESS(ASKED, "\1")), "failed" },
		{ BYTES(REPLY("\x81\x82", "\0")), "failed" },
		{ BYTES(REPLY("\x83\x80", "\0")), "truncated" },
		{ BYTES(QUERY NAME TYPE_A), "unrelated" },
		{ BYTES("\x12\x35" FINE "\0\1\0\0\0\0\0\0" NAME TYPE_A), "unrelated" },
		{ BYTES("\x12\x34" FINE "\0\1\0\0\0\0\0\0\5other\0" TYPE_A), "unrelated" },
	};

	(void)state;
	FOR_EACH_IN_ARRAY (each, cases)
		assert_string_equal(addresses_in(each->reply), each->expected);
}

static void add_counted(struct builder *out, size_t size, const void *bytes, size_t length)
{
	while (size-- > 0)
		builder_add(out, &(uint8_t){ (uint8_t)(length >> 8 * size) }, 1);
	builder_add(out, bytes, length);
}

/* A ClientHello with these extensions, in records of at most `record_size` bytes. */
static struct bytes hello_with(struct bytes extensions, size_t record_size)
{
	struct builder body = { 0 }, message = { 0 }, stream = { 0 };

	builder_format(&body, "\3\3%032d", 0);
	builder_add(&body, "\0\0\2\x13\1\1\0", 7);
	add_counted(&body, 2, extensions.at, extensions.length);
	builder_add(&message, "\1", 1);
	add_counted(&message, 3, body.bytes, body.length);
	for (size_t at = 0; at < message.length; at += record_size) {
		builder_add(&stream, "\x16\3\1", 3);
		add_counted(&stream, 2, message.bytes + at, MIN(record_size, message.length - at));
	}
	return (struct bytes){ .at = (const uint8_t *)stream.bytes, .length = stream.length };
}

static const char *server_in(struct bytes stream)
{
	char name[HOST_NAME_SIZE];
	enum client_hello result = client_hello_read(stream.at, stream.length, name);

	return result == CLIENT_HELLO_COMPLETE  ? text_copy(name)
	       : result == CLIENT_HELLO_INVALID ? "invalid"
						: "incomplete";
}

#define OTHER_EXTENSION "\0\x2b\0\3\2\3\4"
#define SERVER_NAME(six_bytes) "\0\0\0\13\0\11\0\0\6" six_bytes

static void a_hello_is_read_however_it_is_split(void **state)
{
	(void)state;
	for (size_t record_size = 1; record_size < 80; record_size++) {
		struct bytes stream = hello_with(BYTES(OTHER_EXTENSION SERVER_NAME("A.test")), record_size);

		assert_string_equal(server_in(stream), "a.test");
		while (stream.length-- > 0)
			assert_string_equal(server_in(stream), "incomplete");
	}
}

static void an_ambiguous_hello_is_invalid(void **state)
{
	const struct bytes extensions[] = {
		BYTES(SERVER_NAME("a.test") SERVER_NAME("z.test")),
		BYTES("\0\0\0\12\0\10\0\0\1x\0\0\1y"),
		BYTES("\0\0\0\6\0\4\1\0\1x"),
		BYTES("\0\0\0\5\0\3\0\0\0"),
		BYTES("\0\0\0\7\0\4\0\0\1xy"),
		BYTES(SERVER_NAME("a\0test")),
		BYTES(SERVER_NAME("a.test") "\0"),
		BYTES(SERVER_NAME("a.tes")),
	};
	const struct bytes streams[] = {
		BYTES("G"),
		BYTES("\x16\2\0\0\1\1"),
		BYTES("\x16\3\1\0\0"),
		BYTES("\x16\3\1\x40\1"),
		BYTES("\x16\3\1\0\1\2"),
		BYTES("\x16\3\1\0\4\1\1\0\0"),
		BYTES("\x16\3\1\0\1\1\x17"),
	};
	struct builder padding = { 0 };

	(void)state;
	FOR_EACH_IN_ARRAY (each, extensions)
		assert_string_equal(server_in(hello_with(*each, 1000)), "invalid");
	FOR_EACH_IN_ARRAY (each, streams)
		assert_string_equal(server_in(*each), "invalid");
	builder_add(&padding, "\0\x15", 2);
	add_counted(&padding, 2, arena_alloc(20000), 20000);

	struct bytes large = { .at = (const uint8_t *)padding.bytes, .length = padding.length };

	assert_string_equal(server_in(hello_with(large, 16 * KIB)), "");
	assert_string_equal(server_in(hello_with(large, 1)), "invalid");
}

static int file_of(const char *text)
{
	int fd = memfd_create("text", 0);

	assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
	return fd;
}

static const char *candidates(const struct name_servers *servers, const char *name)
{
	struct builder all = { 0 };
	char candidate[HOST_NAME_SIZE];

	for (size_t turn = 0; resolv_conf_candidate(servers, name, turn, candidate); turn++)
		builder_format(&all, "%s;", candidate);
	return builder_text(&all);
}

static void resolv_conf_sets_servers_and_search_order(void **state)
{
	_cleanup_close_ int fd =
		file_of("# nameserver 192.0.2.9\nnameserver 192.0.2.1 # first\r\nnameserver bad\n"
			"domain old.test\nsearch One.test. . two.test\nnameserver\t2001:db8::1\n"
			"options rotate ndots:2 timeout:99 attempts:0");
	const char *longest = text_format("%0250d", 0);
	struct name_servers servers;

	(void)state;
	resolv_conf_read(fd, &servers);
	assert_string_equal(text_of(servers.addresses, servers.count), "192.0.2.1 2001:db8::1");
	assert_int_equal(servers.timeout, 30);
	assert_int_equal(servers.attempts, 1);
	assert_string_equal(candidates(&servers, "a.b"), "a.b.one.test;a.b.two.test;a.b;");
	assert_string_equal(candidates(&servers, "a.b.c"), "a.b.c;a.b.c.one.test;a.b.c.two.test;");
	assert_string_equal(candidates(&servers, longest), text_format(";;%s;", longest));
	resolv_conf_read(-1, &servers);
	assert_string_equal(text_of(servers.addresses, servers.count), "127.0.0.1");
	assert_string_equal(candidates(&servers, "a"), "a;");
}

static void a_hosts_file_of_any_size_is_searched(void **state)
{
	struct builder text = { 0 };
	struct dns_answer answer;

	(void)state;
	builder_format(&text, "192.0.2.1 other A.test\n192.0.2.2 aa.test # a.test\nbad a.test\n\n");
	for (int i = 0; i < 5000; i++)
		builder_format(&text, "192.0.2.3 filler%d.test\n", i);
	builder_format(&text, "2001:db8::1\ta.test");

	_cleanup_close_ int fd = file_of(builder_text(&text));

	hosts_file_find(fd, "a.test", &answer);
	assert_string_equal(text_of(answer.addresses, answer.count), "192.0.2.1 2001:db8::1");
}

static int read_back(struct gateway_event event, size_t size)
{
	char packet[sizeof(event) + 1] = { 0 };
	int ends[2];

	memcpy(packet, &event, sizeof(event));
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
	assert_int_equal(fd_write_all(ends[1], packet, size), 0);
	close(ends[1]);

	int result = gateway_read_event(ends[0], &event);

	close(ends[0]);
	return result;
}

static void events_are_not_trusted(void **state)
{
	struct gateway_event good = { .port = 443, .host = "a.test", .address = "2001:db8::1" };
	struct gateway_event bad[] = {
		{ .reason = GATEWAY_REASON_COUNT },
		{ .reason = GATEWAY_NOT_LISTED, .outcome = GATEWAY_FINISHED },
		{ .direction = (enum gateway_direction)2 },
		{ .port = 65536 },
		{ .host = "a\n" },
		{ .address = "\"" },
		good,
	};

	(void)state;
	memset(bad[ARRAY_SIZE(bad) - 1].host, 'a', HOST_NAME_SIZE);
	assert_int_equal(read_back(good, sizeof(good)), 1);
	assert_int_equal(read_back(good, 0), 0);
	assert_int_equal(read_back(good, sizeof(good) - 1), -EPROTO);
	assert_int_equal(read_back(good, sizeof(good) + 1), -EPROTO);
	FOR_EACH_IN_ARRAY (each, bad)
		assert_int_equal(read_back(*each, sizeof(good)), -EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(queries_are_read_strictly),
		cmocka_unit_test(the_longest_name_fits_and_no_longer_one),
		cmocka_unit_test(a_reply_echoes_its_question),
		cmocka_unit_test(replies_give_only_the_names_own_addresses),
		cmocka_unit_test(a_hello_is_read_however_it_is_split),
		cmocka_unit_test(an_ambiguous_hello_is_invalid),
		cmocka_unit_test(resolv_conf_sets_servers_and_search_order),
		cmocka_unit_test(a_hosts_file_of_any_size_is_searched),
		cmocka_unit_test(events_are_not_trusted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
