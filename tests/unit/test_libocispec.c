/* libocispec: parsing and printing JSON, and decoding and encoding the OCI documents. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "libocispec/features.h"
#include "libocispec/fields.h"
#include "libocispec/oci.h"

/* Tests write ' for ". */
static const char *json(const char *text)
{
	char *copy = text_copy(text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return copy;
}

/* The error, or "". */
static const char *load(const struct schema *schema, const char *text, size_t length, unsigned flags,
			void *out)
{
	struct json *root;
	struct error err;

	/* A copy with no NUL after it, so that a sanitizer sees any read past the end. */
	if (document_parse("f", arena_copy(text, length), length, flags, &root, &err) < 0 ||
	    document_decode(schema, "f", root, out, &err) < 0)
		return text_copy(err.message);
	return "";
}

static const char *error_of(const char *text, size_t length, unsigned flags)
{
	return load(&oci_config_schema, text, length, flags, NEW(struct oci_config));
}

static struct oci_config config_of(const char *text)
{
	struct oci_config config = { 0 };

	assert_string_equal(load(&oci_config_schema, json(text), strlen(text), 0, &config), "");
	return config;
}

static void assert_written(const struct schema *schema, const void *value, const char *expected)
{
	assert_string_equal(document_print(document_encode(schema, value), 0),
			    text_format("%s\n", json(expected)));
}

static void numbers_are_exact_and_absent_is_not_zero(void **state __attribute__((unused)))
{
	struct oci_config config = config_of("\xef\xbb\xbf{'process':{'rlimits':[{'type':'t','hard':"
					     "18446744073709551615,'soft':9007199254740993}]},"
					     "'linux':{'resources':{'memory':{'limit':-9223372036854775808,'"
					     "swap':0,'kernel':null},'cpu':null}},"
					     "'hostname':null,'mounts':[],'annotations':{'a':null,'b':'"
					     "\\ud83d\\ude00'},'unknown':[1.5e999]}");
	struct oci_memory memory = config.linux_.resources.memory;

	assert_true(config.process.rlimits.items->hard == UINT64_MAX);
	assert_true(config.process.rlimits.items->soft == 9007199254740993);
	assert_true(memory.set && memory.limit.value == INT64_MIN && memory.swap.set && !memory.kernel.set);
	assert_false(config.linux_.resources.cpu.set);
	assert_null(config.hostname);
	assert_non_null(config.mounts.items);
	assert_null(config.process.args.items);
	assert_int_equal(config.annotations.count, 1);
	assert_string_equal(pairs_get(config.annotations, "b"), "\xf0\x9f\x98\x80");
}

static void errors_say_where_and_why(void **state __attribute__((unused)))
{
	static const char *const cases[][2] = {
		{ "{'process':{'rlimits':[{'type':'a'},{'type':'b','soft':'many'}]}}",
		  "process.rlimits[1].soft: expected an unsigned integer, got 'many'" },
		{ "{'process':{'user':{'uid':4294967296}}}",
		  "process.user.uid: 4294967296 is out of range (0 to 4294967295)" },
		{ "{'process':{'user':{'additionalGids':[1,-1]}}}",
		  "process.user.additionalGids[1]: expected an unsigned integer, got -1" },
		{ "{'process':{'oomScoreAdj':-2147483649}}",
		  "process.oomScoreAdj: -2147483649 is out of range (-2147483648 to 2147483647)" },
		{ "{'linux':{'resources':{'cpu':{'shares':18446744073709551616}}}}",
		  "linux.resources.cpu.shares: 18446744073709551616 is out of range (0 to "
		  "18446744073709551615)" },
		{ "{'linux':{'resources':{'blockIO':{'weight':65536}}}}",
		  "linux.resources.blockIO.weight: 65536 is out of range (0 to 65535)" },
		{ "{'process':{'oomScoreAdj':1e2}}", "process.oomScoreAdj: expected an integer, got 1e2" },
		{ "{'process':{'args':['a',null]}}", "process.args[1]: expected a string, got null" },
		{ "{'root':{'readonly':'a\\nb'}}", "root.readonly: expected true or false, got 'a?b'" },
		{ "{'annotations':{'a.b':true}}", "annotations['a.b']: expected a string, got true" },
		{ "{'mounts':{}}", "mounts: expected an array, got an object" },
		{ "{'mounts':[{'destination':null}]}", "mounts[0].destination: is required" },
		{ "[]", "expected an object, got an array" },
		{ "{'x':[[],['','\\u0000']]}", "x[1][1]: the string contains NUL" },
		{ "{'x':{'a\\u0000':1}}", "x.a: the key contains NUL" },
		{ "{'x':[{'a':1,'b':2,'\\u0061':null}]}", "x[0].a: duplicate key" },
		{ "{\n'a':1,\n}\n", "line 3: invalid JSON: invalid object key (must be a string)" },
		{ "{\n'a':1\n", "line 2: invalid JSON: premature EOF" },
		{ "{}\n{}", "line 2: invalid JSON: trailing garbage" },
		{ "{\n'a", "line 2: a string has no closing quote" },
		{ "{'a':'\xc0\xaf'}", "line 1: a string is not valid UTF-8" },
		{ "{'a':'\\ud800\\\\u'}", "line 1: a \\u escape is half of a surrogate pair" },
		{ "{} // no", "line 1: invalid JSON: comments are not allowed" },
		{ "\xff\xfe{", "the text is UTF-16; save it as UTF-8" },
		{ "", "the file is empty; expected JSON" },
		{ " \r\n", "the file is empty; expected JSON" },
	};

	FOR_EACH_IN_ARRAY (each, cases)
		assert_string_equal(error_of(json((*each)[0]), strlen((*each)[0]), 0),
				    text_format("f: %s", json((*each)[1])));
	assert_non_null(strstr(error_of("{\0}\0", 4, 0), "UTF-16"));
}

static void comments(void **state __attribute__((unused)))
{
	const char *text = json("// it's [\r\n{ /* ' */ 'a': '//' /*/ **/ } // end");

	assert_string_equal(error_of(text, strlen(text), JSON_COMMENTS), "");
	assert_string_equal(error_of("{} /*", 5, JSON_COMMENTS), "f: line 1: a comment has no end");
}

static void limits(void **state __attribute__((unused)))
{
	struct builder many = { 0 };
	char *text = memset(arena_alloc(JSON_MAX_BYTES + 1), ' ', JSON_MAX_BYTES + 1);

	memcpy(text, "{}", 2);
	assert_string_equal(error_of(text, JSON_MAX_BYTES, 0), "");
	assert_string_equal(error_of(text, JSON_MAX_BYTES + 1, 0), "f: larger than the limit of 16 MiB");

	memset(memset(text, ']', 128), '[', 64);
	assert_string_equal(error_of(text, 128, 0), "f: expected an object, got an array");
	assert_non_null(strstr(error_of(memset(text, '[', 65), 128, 0), "limit of 64 levels"));

	for (int i = 0; i < 200000; i++)
		builder_format(&many, "%c\"%d\":0", i ? ',' : '{', i);
	builder_format(&many, ",\"77\":0}");
	assert_string_equal(error_of(many.bytes, many.length, 0), "f: 77: duplicate key");
}

static void printing(void **state __attribute__((unused)))
{
	struct json *root = json_new(JSON_OBJECT);

	json_append(root, "\"", json_bytes("\0\n\\\x1b\xff\xc3\xa9\xed\xa0\x80\xc3", 11));
	json_append(root, "empty", json_new(JSON_ARRAY));
	json_append(json_append(root, "list", json_new(JSON_ARRAY)), NULL, json_int(-1));
	assert_string_equal(
		document_print(root, JSON_PRETTY),
		json("{\n  '\\'': '\\u0000\\n\\\\\\u001b\\ufffd\xc3\xa9\\ufffd\\ufffd\\ufffd\\ufffd',\n"
		     "  'empty': [],\n  'list': [\n    -1\n  ]\n}\n"));
}

static void the_writer_omits_only_what_is_absent(void **state __attribute__((unused)))
{
	struct oci_config config = { .root.set = true, .process.user.gid = 1 };

	config.linux_.resources.pids.limit = OCI_INT(0);
	LIST_APPEND(config.linux_.resources.devices, (struct oci_device_rule){ 0 });
	assert_written(&oci_config_schema, &config,
		       "{'process':{'user':{'uid':0,'gid':1}},'root':{},"
		       "'linux':{'resources':{'devices':[{'allow':false}],'pids':{'limit':0}}}}");
	assert_written(&oci_state_schema, &(struct oci_state){ .id = "a" }, "{'id':'a','pid':0}");
	assert_written(&oci_features_schema,
		       &(struct oci_features){ .linux_.selinux.enabled = OCI_BOOL(false) },
		       "{'linux':{'selinux':{'enabled':false}}}");
}

struct note {
	enum {
		RED,
		GREEN
	} colour;
	const struct json *extra;
};

static void enums_and_subtrees(void **state __attribute__((unused)))
{
	static const char *const colours[] = { [RED] = "red", [GREEN] = "green" };
	static const struct field fields[] = {
		FIELD_JSON(struct note, extra, "extra", OPTIONAL),
		FIELD_ENUM(struct note, colour, "colour", REQUIRED, colours),
		FIELD_END,
	};
	static const struct schema schema = SCHEMA(struct note, fields);
	const char *good = json("{'extra':[{'a':null}],'other':1,'colour':'green'}"),
		   *bad = json("{'colour':'blue'}");
	struct note note = { 0 };

	assert_string_equal(load(&schema, good, strlen(good), 0, &note), "");
	assert_int_equal(note.colour, GREEN);
	assert_written(&schema, &note, "{'extra':[{'a':null}],'colour':'green'}");
	assert_string_equal(note.extra->next->key, "other");
	assert_string_equal(load(&schema, bad, strlen(bad), 0, &note), "f: colour: unknown value \"blue\"");
}

static struct json *random_struct(const struct schema *schema);

static const char *random_text(void)
{
	static const char *const parts[] = { "",   "a",        "\"",
					     "\\", "\n",       "\x01",
					     "/*", "\xc3\xa9", "\xf0\x9f\x98\x80" };

	return text_format("%s%s", parts[random() % ARRAY_SIZE(parts)], parts[random() % ARRAY_SIZE(parts)]);
}

/* A value as the writer would write it. */
static struct json *random_value(const struct field *field)
{
	uint64_t number = random() % 4 ? field->max >> random() % 64 : field->max;
	struct json *items = json_new(field->kind == FIELD_KIND_MAP ? JSON_OBJECT : JSON_ARRAY);

	switch (field->kind) {
	case FIELD_KIND_STRING:
		return json_string(random_text());
	case FIELD_KIND_BOOL:
		return json_bool(field->presence == OPTIONAL || random() % 2);
	case FIELD_KIND_MAYBE_BOOL:
		return json_bool(random() % 2);
	case FIELD_KIND_MAYBE_INT:
		return json_int(random() % 2 ? (int64_t)number : -(int64_t)number - 1);
	case FIELD_KIND_OBJECT:
		return random_struct(field->schema);
	case FIELD_KIND_LIST:
	case FIELD_KIND_MAP:
		for (long i = random() % 4; i > 0; i--)
			json_append(items, text_format("%ld%s", i, random_text()),
				    random_struct(field->schema));
		return items;
	default:
		return json_uint(number);
	}
}

static struct json *random_struct(const struct schema *schema)
{
	struct json *object = json_new(JSON_OBJECT);

	if (schema->is_value)
		return random_value(schema->fields);
	for (const struct field *field = schema->fields; field->key; field++)
		if (field->presence != OPTIONAL || field->kind == FIELD_KIND_UINT32 ||
		    field->kind == FIELD_KIND_UINT64 || random() % 4)
			json_append(object, field->key, random_value(field));
	return object;
}

static void random_configs_round_trip_and_survive_damage(void **state __attribute__((unused)))
{
	for (unsigned seed = 1; seed <= 300; seed++) {
		struct arena_block *mark = arena_mark();
		unsigned flags = seed % 2 ? JSON_PRETTY : JSON_COMMENTS;
		struct oci_config config = { 0 };

		srandom(seed);

		char *text = text_copy(document_print(random_struct(&oci_config_schema), flags));
		size_t length = strlen(text);

		assert_string_equal(load(&oci_config_schema, text, length, flags, &config), "");
		assert_string_equal(document_print(document_encode(&oci_config_schema, &config), flags),
				    text);
		assert_string_not_equal(error_of(text, random() % (length - 1), flags), "");
		for (int i = 0; i < 8; i++) {
			text[random() % length] = "{}[],:\"\\/*u\n0"[random() % 14];
			assert_null(strchr(error_of(text, length, flags), '\n'));
		}
		arena_release(mark);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_are_exact_and_absent_is_not_zero),
		cmocka_unit_test(errors_say_where_and_why),
		cmocka_unit_test(comments),
		cmocka_unit_test(limits),
		cmocka_unit_test(printing),
		cmocka_unit_test(the_writer_omits_only_what_is_absent),
		cmocka_unit_test(enums_and_subtrees),
		cmocka_unit_test(random_configs_round_trip_and_survive_damage),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
