/* The config's filter, and its cache. */
#include "filtered.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/seccomp/cache.h"
#include "linux/seccomp/calls.h"
#include "sys/file.h"

#define SYS_MSEAL 462
#define ALLOWING(rules) "{'defaultAction':'SCMP_ACT_ALLOW','syscalls':[" rules "]}"

static int outcome_under(const char *engine, struct seccomp_data call)
{
	struct filters filters = compiled(engine, NO_PROFILE, false);

	return outcome(&filters, call);
}

static void nothing_asked_for_is_no_filter(void **state __attribute__((unused)))
{
	struct filters filters =
		compiled("{}", (struct syscall_policy){ .enforced = true, .list = SYSCALLS_ENGINE }, false);

	assert_null(filters.engine.code);
	assert_null(filters.profile.code);
}

static void actions(void **state __attribute__((unused)))
{
	static const struct {
		const char *action;
		int outcome;
	} cases[] = {
		{ "ALLOW'", 0 },
		{ "LOG'", 0 },
		{ "ERRNO'", EPERM },
		{ "ERRNO','errnoRet':18", EXDEV },
		{ "TRACE'", ENOSYS },
		{ "TRAP'", KILLED },
		{ "KILL'", KILLED },
		{ "KILL_THREAD'", KILLED },
		{ "KILL_PROCESS'", KILLED },
		{ "NOTIFY'", ANSWERED },
	};

	FOR_EACH_IN_ARRAY (each, cases) {
		const char *engine =
			text_format("{'defaultAction':'SCMP_ACT_ALLOW','listenerPath':'/x','syscalls':["
				    "{'names':['teleport','getppid','mseal'],'action':'SCMP_ACT_%s}]}",
				    each->action);

		assert_int_equal(outcome_under(engine, CALL(SYS_getppid)), each->outcome);
		assert_int_equal(outcome_under(engine, CALL(SYS_getpid)), 0);
		if (each->outcome != 0)
			assert_int_equal(outcome_under(engine, CALL(SYS_MSEAL)), each->outcome);
	}
}

/* libseccomp compiles the rule for getppid. We compile the one for listns, unless it knows that call. */
static void operators(void **state __attribute__((unused)))
{
	static const char *const names[] = { "getppid", "listns" };
	static const uint64_t values[] = {
		5, 0x4ffffffff, 0x500000004, 0x500000005, 0x500000006, 0x600000000
	};
	static const char *const matches[][2] = {
		{ "EQ", "...x.." }, { "NE", "xxx.xx" }, { "LT", "xxx..." },        { "LE", "xxxx.." },
		{ "GT", "....xx" }, { "GE", "...xxx" }, { "MASKED_EQ", "..x.x." },
	};

	FOR_EACH_IN_ARRAY (name, names)
		FOR_EACH_IN_ARRAY (match, matches) {
			struct filters filters = compiled(
				text_format(
					ALLOWING("{'names':['%s'],'action':'SCMP_ACT_ERRNO','errnoRet':18,'"
						 "args':["
						 "{'index':5,'op':'SCMP_CMP_%s','value':%lu,'valueTwo':%lu},"
						 "{'index':4,'op':'SCMP_CMP_EQ','value':1}]}"),
					*name, (*match)[0], 0x500000005, 0x500000004),
				NO_PROFILE, false);
			int number = call_by_name(*name)->number;

			for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
				assert_int_equal(outcome(&filters, CALL(number, 0, 0, 0, 0, 1, values[i])) ==
							 EXDEV,
						 (*match)[1][i] == 'x');
				assert_int_not_equal(
					outcome(&filters, CALL(number, 0, 0, 0, 0, 2, values[i])), EXDEV);
			}
		}
}

static void two_conditions_on_one_argument_are_alternatives(void **state __attribute__((unused)))
{
	const char *engine = ALLOWING(
		"{'names':['getppid'],'action':'SCMP_ACT_ERRNO','args':["
		"{'index':0,'op':'SCMP_CMP_EQ','value':1},{'index':0,'op':'SCMP_CMP_EQ','value':3}]}");

	for (unsigned value = 0; value < 4; value++)
		assert_int_equal(outcome_under(engine, CALL(SYS_getppid, value)), value % 2 ? EPERM : 0);
}

static void calls_newer_than_the_config_are_missing(void **state __attribute__((unused)))
{
	const char *engine =
		"{'defaultAction':'SCMP_ACT_ERRNO','defaultErrnoRet':18,"
		"'architectures':['SCMP_ARCH_X86','SCMP_ARCH_X32','SCMP_ARCH_S390X'],'syscalls':["
		"{'names':['exit_group','getpid'],'action':'SCMP_ACT_ALLOW'},"
		"{'names':['getppid','mseal'],'action':'SCMP_ACT_ERRNO','errnoRet':18},"
		"{'names':['statmount'],'action':'SCMP_ACT_ERRNO'}]}";
	struct filters filters = compiled(engine, NO_PROFILE, false);

	assert_int_equal(outcome(&filters, CALL(SYS_getpid)), 0);
	assert_int_equal(outcome(&filters, CALL(SYS_getppid)), EXDEV);
	assert_int_equal(outcome(&filters, CALL(457)), EPERM);
	assert_int_equal(outcome(&filters, CALL(SYS_MSEAL)), EXDEV);
	assert_int_equal(outcome(&filters, CALL(SYS_MSEAL + 1)), ENOSYS);
	if (!runs_i386())
		return;
	assert_int_equal(outcome(&filters, I386_CALL(I386_GETPID)), 0);
	assert_int_equal(outcome(&filters, I386_CALL(457)), EPERM);
	assert_int_equal(outcome(&filters, I386_CALL(SYS_MSEAL + 1)), ENOSYS);
	assert_int_equal(outcome(&filters, CALL(0x40000000 | 457)), EPERM);
	assert_int_equal(outcome_under(ALLOWING(""), I386_CALL(I386_GETPID)), KILLED);
}

/* Each size gives libseccomp's tree another shape. Names that only other ABIs have are mixed in. */
static void long_lists_allow_exactly_what_they_name(void **state __attribute__((unused)))
{
	for (size_t stride = 1; stride < 14; stride++) {
		oci_strings names = STRINGS("chown32", "socketcall", "_llseek");

		for (size_t i = 0; i < known_call_count; i += stride)
			LIST_APPEND(names, known_calls[i].name);

		struct filters filters = compiled(
			text_format("{'defaultAction':'SCMP_ACT_ERRNO','architectures':[%s],'syscalls':["
				    "{'names':['%s'],'action':'SCMP_ACT_ALLOW'}]}",
				    stride % 2 ? "" : "'SCMP_ARCH_X86','SCMP_ARCH_X32','SCMP_ARCH_ARM'",
				    strings_join(names, "','")),
			NO_PROFILE, false);

		for (size_t i = 0; i < known_call_count; i++)
			if (known_calls[i].number >= 0)
				assert_int_equal(verdict_allows(bpf_run(&filters.engine,
									&CALL(known_calls[i].number))),
						 i % stride == 0);
	}
}

#define IF_ARGUMENT(value) "','args':[{'index':0,'op':'SCMP_CMP_EQ','value':" #value "}]"

/* With a second ABI our range checks are off and libseccomp gets every rule, which gives the reference. */
static void ranges_decide_as_libseccomp_does(void **state __attribute__((unused)))
{
	static const char *const treatments[][2] = {
		{ NULL },
		{ "ALLOW'" },
		{ "ALLOW'" },
		{ "ALLOW'", "ALLOW'" },
		{ "LOG'" },
		{ "LOG'", "ALLOW'" },
		{ "ALLOW'", "TRAP'" },
		{ "ALLOW" IF_ARGUMENT(1) },
		{ "KILL" IF_ARGUMENT(2), "ALLOW'" },
	};
	unsigned seed = 1;

	for (int round = 0; round < 10; round++) {
		oci_strings rules = { 0 };

		for (const struct call *call = known_calls; call < known_calls + known_call_count; call++) {
			size_t pick = (size_t)rand_r(&seed) % ARRAY_SIZE(treatments);

			FOR_EACH_IN_ARRAY (action, treatments[pick])
				if (*action)
					LIST_APPEND(rules,
						    text_format("{'names':['%s'],'action':'SCMP_ACT_%s}",
								call->name, *action));
		}

		const char *common = text_format("'defaultAction':'SCMP_ACT_ERRNO','syscalls':[%s]",
						 strings_join(rules, ","));
		const char *more = "'architectures':['SCMP_ARCH_X32','SCMP_ARCH_ARM']";
		struct filter ranged = compiled(text_format("{%s}", common), NO_PROFILE, false).engine;
		struct filter plain =
			compiled(text_format("{%s,%s}", common, more), NO_PROFILE, false).engine;

		for (int number = 0; number < CALL_NUMBER_LIMIT + 8; number++)
			for (uint64_t argument = 0; argument < 3; argument++)
				assert_int_equal(bpf_run(&ranged, &CALL(number, argument)),
						 bpf_run(&plain, &CALL(number, argument)));
	}
}

static void an_engine_that_denies_seccomp_still_does(void **state __attribute__((unused)))
{
	const char *engine = "{'defaultAction':'SCMP_ACT_ERRNO','defaultErrnoRet':18,'syscalls':["
			     "{'names':['exit_group','write','keyctl','statx'],'action':'SCMP_ACT_ALLOW'}]}";

	for (int watch = 0; watch < 2; watch++) {
		struct filters filters = compiled(engine, AGENT, watch);

		assert_int_equal(outcome(&filters, CALL(SYS_keyctl, -1)), watch ? ANSWERED : EPERM);
		assert_int_equal(outcome(&filters, CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER)), EXDEV);
		assert_int_equal(
			outcome(&filters, CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filters.profile.flags)),
			EXDEV);
	}
}

static void flags(void **state __attribute__((unused)))
{
	oci_strings supported = filter_features().supported_flags;
	struct filters all = compiled(text_format("{'defaultAction':'SCMP_ACT_ALLOW','flags':['%s']}",
						  strings_join(supported, "','")),
				      NO_PROFILE, false);

	assert_int_equal(all.engine.flags, SECCOMP_FILTER_FLAG_LOG | SECCOMP_FILTER_FLAG_SPEC_ALLOW);
	assert_int_equal(outcome(&all, CALL(SYS_getpid)), 0);
	assert_int_equal(compiled(ALLOWING(""), NO_PROFILE, false).engine.flags,
			 SECCOMP_FILTER_FLAG_SPEC_ALLOW);
	assert_int_equal(
		compiled("{'defaultAction':'SCMP_ACT_LOG','flags':[]}", NO_PROFILE, false).engine.flags, 0);
	assert_non_null(text_after(filter_library_version(), "2."));
}

static void assert_refused(struct oci_seccomp seccomp, const char *cause)
{
	struct filters filters;
	struct error err;

	assert_true(filters_compile(&seccomp, &AGENT, &filters, &err) < 0);
	if (!strstr(err.message, cause))
		assert_string_equal(err.message, cause);
}

static void bad_filters(void **state __attribute__((unused)))
{
	static const char *const cases[][2] = {
		{ "{'defaultAction':'SCMP_ACT_DANCE'}", "defaultAction: unknown action \"SCMP_ACT_DANCE\"" },
		{ "{'syscalls':[{'action':'SCMP_ACT_LOG'}]}", "defaultAction: unknown action" },
		{ "{'defaultAction':'SCMP_ACT_NOTIFY','listenerPath':'/x'}", "as default action" },
		{ "{'defaultAction':'SCMP_ACT_ERRNO','defaultErrnoRet':65537}", "cannot return 65537" },
		{ "{'defaultAction':'SCMP_ACT_LOG','architectures':['x']}", "unknown architecture \"x\"" },
		{ "{'defaultAction':'SCMP_ACT_LOG','flags':['x']}", "unknown flag \"x\"" },
		{ ALLOWING("{'names':['read'],'action':'SCMP_ACT_NOTIFY'}"), "needs listenerPath" },
		{ "{'defaultAction':'SCMP_ACT_LOG','listenerPath':'/x','syscalls':["
		  "{'names':['write'],'action':'SCMP_ACT_NOTIFY'}]}",
		  "for the write syscall" },
		{ ALLOWING("{'names':[''],'action':'SCMP_ACT_LOG'}"),
		  "syscalls[0]: a system call's name is empty" },
		{ ALLOWING("{'action':'SCMP_ACT_LOG','args':[{'index':6,'op':'SCMP_CMP_EQ'}]}"), "index 6" },
		{ ALLOWING("{'action':'SCMP_ACT_LOG','args':[{'op':'x'}]}"), "unknown operator \"x\"" },
	};
	struct oci_seccomp huge = seccomp_from(ALLOWING("{'action':'SCMP_ACT_LOG'}"));

	FOR_EACH_IN_ARRAY (each, cases)
		assert_refused(seccomp_from((*each)[0]), (*each)[1]);
	for (int i = 0; i < 4097; i++)
		LIST_APPEND(huge.syscalls.items->names, "read");
	assert_refused(huge, "limit of 4096 names");
}

static const char *cache_path(const char *name)
{
	return text_format("%s/agentbox/.cache@1/%s", runtime_directory, name);
}

static oci_strings cached_files(void)
{
	oci_strings names;

	assert_int_equal(directory_list(AT_FDCWD, cache_path(""), &names), 0);
	return names;
}

static int make_runtime_directory(void **state __attribute__((unused)))
{
	runtime_directory = mkdtemp(text_format("%s/agentbox-test-XXXXXX", getenv("TMPDIR") ?: "/tmp"));
	return !runtime_directory;
}

static int remove_one(const char *path, const struct stat *status __attribute__((unused)),
		      int type __attribute__((unused)), struct FTW *walk __attribute__((unused)))
{
	return remove(path);
}

static int remove_runtime_directory(void **state __attribute__((unused)))
{
	int result = nftw(runtime_directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);

	runtime_directory = NULL;
	return result;
}

static void the_cache_tells_filters_apart_and_is_bounded(void **state __attribute__((unused)))
{
	struct stat first, second;

	compiled(ALLOWING(""), NO_PROFILE, false);
	assert_int_equal(stat(cache_path(cached_files().items[0]), &first), 0);
	assert_int_equal(outcome_under(ALLOWING(""), CALL(SYS_getpid)), 0);
	assert_int_equal(stat(cache_path(cached_files().items[0]), &second), 0);
	assert_int_equal(first.st_ino, second.st_ino);
	assert_int_equal(
		bpf_run(&(struct filter[]){ compiled(ALLOWING(""), AGENT, false).engine }[0], &I386_CALL(1)),
		SECCOMP_RET_ERRNO | ENOSYS);

	for (unsigned i = 0; i < 600; i++) {
		unsigned code = i % 300 + 1;
		struct filters filters = compiled(
			text_format(ALLOWING("{'names':['getppid'],'action':'SCMP_ACT_ERRNO','errnoRet':%u}"),
				    code),
			NO_PROFILE, false);

		assert_int_equal(bpf_run(&filters.engine, &CALL(SYS_getppid)), SECCOMP_RET_ERRNO | code);
	}
	assert_in_range(cached_files().count, 64, 128);
}

static void the_cache_trusts_little(void **state __attribute__((unused)))
{
	const char *library = text_format("%s/library", runtime_directory);
	struct filter stored = compiled("{}", AGENT, false).profile, found;
	size_t size;
	char *bytes;

	assert_int_equal(file_replace(AT_FDCWD, library, "1", 1, 0600), 0);
	cache_store("key", library, &stored);
	assert_true(cache_find("key", &found));
	assert_memory_equal(found.code, stored.code, stored.length * sizeof(*stored.code));

	const char *file = cache_path(cached_files().items[0]), *paths[] = { file, cache_path("") };

	FOR_EACH_IN_ARRAY (path, paths) {
		assert_int_equal(chmod(*path, 0720), 0);
		assert_false(cache_find("key", &found));
		assert_int_equal(chmod(*path, 0700), 0);
		if (chown(*path, geteuid() + 1, -1) == 0)
			assert_false(cache_find("key", &found));
		assert_int_equal(chown(*path, geteuid(), -1), 0);
	}

	assert_int_equal(file_read(AT_FDCWD, file, MIB, &bytes, &size), 0);
	for (size_t i = 0; i + 1 < size; i++) {
		assert_int_equal(file_replace(AT_FDCWD, file, bytes, i, 0600), 0);
		assert_false(cache_find("key", &found));
		bytes[i] ^= 0x40;
		assert_int_equal(file_replace(AT_FDCWD, file, bytes, size, 0600), 0);
		assert_false(cache_find("key", &found));
		bytes[i] ^= 0x40;
	}
	assert_int_equal(file_replace(AT_FDCWD, file, bytes, size, 0600), 0);
	assert_true(cache_find("key", &found));
	assert_int_equal(file_replace(AT_FDCWD, library, "2", 1, 0600), 0);
	assert_false(cache_find("key", &found));
}

static void a_cache_that_cannot_be_made_is_no_obstacle(void **state __attribute__((unused)))
{
	assert_int_equal(file_replace(AT_FDCWD, text_format("%s/agentbox", runtime_directory), "", 0, 0600),
			 0);
	assert_int_equal(
		outcome_under(ALLOWING("{'names':['getppid'],'action':'SCMP_ACT_ERRNO'}"), CALL(SYS_getppid)),
		EPERM);
}

#define cache_test(test) \
	cmocka_unit_test_setup_teardown(test, make_runtime_directory, remove_runtime_directory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_asked_for_is_no_filter),
		cmocka_unit_test(actions),
		cmocka_unit_test(operators),
		cmocka_unit_test(two_conditions_on_one_argument_are_alternatives),
		cmocka_unit_test(calls_newer_than_the_config_are_missing),
		cmocka_unit_test(long_lists_allow_exactly_what_they_name),
		cmocka_unit_test(ranges_decide_as_libseccomp_does),
		cmocka_unit_test(an_engine_that_denies_seccomp_still_does),
		cmocka_unit_test(flags),
		cmocka_unit_test(bad_filters),
		cache_test(the_cache_tells_filters_apart_and_is_bounded),
		cache_test(the_cache_trusts_little),
		cache_test(a_cache_that_cannot_be_made_is_no_obstacle),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
