#include "tests/unit/test_profile.h"

#include "policy/profile/quantity.h"

static void values_have_one_canonical_spelling(void **state)
{
	static const char *const cases[][3] = {
		{ "memory", "512m", "512MiB" },
		{ "memory", "512Mi", "512MiB" },
		{ "memory", " 512 MiB ", "512MiB" },
		{ "memory", "4G", "4GiB" },
		{ "memory", "4gb", "4GiB" },
		{ "memory", "1.5G", "1536MiB" },
		{ "memory", "1048577", "1048577B" },
		{ "memory", "NONE", "none" },
		{ "pids", "64", "64" },
		{ "pids", "64.0", "64" },
		{ "cpus", "15E-1", "1.5" },
		{ "memory", "1.073741824e+09", "1GiB" },
		{ "cpus", "500m", "0.5" },
		{ "cpus", "10", "10" },
		{ "cpus", ".25", "0.25" },
		{ "user", "1000", "1000:1000" },
		{ "user", "1:2", "1:2" },
		{ "user", "engine", "engine" },
		{ "network", "Engine", "engine" },
		{ "scratch-exec", "no", "false" },
		{ "capabilities", "chown, CAP_kill,CHOWN,", "CAP_CHOWN,CAP_KILL" },
		{ "capabilities", "", "none" },
		{ "capabilities", "none, ", "none" },
		{ "capabilities", "NONE,none", "none" },
		{ "allow-mounts", "/a//b/,/c d", "/a/b,/c d" },
		{ "overridable", "agentbox.pids", "pids" },
	};
	struct settings settings = { 0 };
	struct error err;

	(void)state;
	FOR_EACH_IN_ARRAY (row, cases) {
		assert_ok(setting_set(setting_find((*row)[0]), (*row)[1], &settings, &err));
		assert_string_equal(setting_text(setting_find((*row)[0]), &settings), (*row)[2]);
	}
}

static void bad_values_are_explained_and_change_nothing(void **state)
{
	static const char *const cases[][3] = {
		{ "memory", "512", "at least 1MiB" },
		{ "memory", "0", "or none" },
		{ "memory", "-1", "a size" },
		{ "memory", "1,5G", "a size" },
		{ "memory", "1e99", "a size" },
		{ "memory", "99999999T", "a size" },
		{ "memory", "", "a size" },
		{ "memory", "G", "a size" },
		{ "memory", "1.2.3G", "a size" },
		{ "pids", "1k", "whole number" },
		{ "pids", "1.5", "whole number" },
		{ "pids", "4194305", "at most 4194304" },
		{ "cpus", "0.001", "at least 0.01" },
		{ "user", "nobody", "numbers" },
		{ "user", "4294967295", "numbers" },
		{ "user", "1:", "numbers" },
		{ "network", "host", "none or engine" },
		{ "scratch-exec", "maybe", "true or false" },
		{ "capabilities", "CHOWN,SYSADMIN", "CAP_SYS_ADMIN" },
		{ "allow-syscalls", "a b", "system call" },
		{ "allow-devices", "nvidia*", "absolute" },
		{ "overridable", "netwrok", "\"network\"" },
		{ "overridable", "overridable", "never" },
	};
	struct profile profile = profile_with("strict", "");
	const char *before = document_print(profile_to_json(&profile), 0);
	struct error err;

	(void)state;
	FOR_EACH_IN_ARRAY (row, cases) {
		assert_true(setting_set(setting_find((*row)[0]), (*row)[1], &profile.settings, &err) < 0);
		assert_contains(err.message, (*row)[2]);
		assert_string_equal(document_print(profile_to_json(&profile), 0), before);
	}
}

static void durations(void **state)
{
	static const struct {
		const char *text;
		uint64_t milliseconds;
	} good[] = { { "90", 90000 },     { "90s", 90000 }, { "1m30s", 90000 },     { "1min 30 s", 90000 },
		     { "1.5h", 5400000 }, { "250ms", 250 }, { "2 days", 172800000 } };
	static const char *const bad[] = { "", "s", "1h30", "1 2", "-5s", "1y", "9999999999999999999d" };
	uint64_t value;

	(void)state;
	FOR_EACH_IN_ARRAY (row, good) {
		assert_true(parse_duration(row->text, &value));
		assert_int_equal(value, row->milliseconds);
		assert_true(parse_duration(duration_text(value), &value));
		assert_int_equal(value, row->milliseconds);
	}
	FOR_EACH_IN_ARRAY (text, bad)
		assert_false(parse_duration(*text, &value));
}

static const char *annotate(struct profile *profile, const char *key, const char *value)
{
	struct oci_pair annotation = { text_format("agentbox.%s", key), value };
	struct error err;

	return profile_annotate(profile, (oci_pairs){ &annotation, 1, 0 }, &err) < 0 ? text_copy(err.message)
										     : "";
}

static void annotations_tighten_freely_and_loosen_by_leave(void **state)
{
	/* A key, a tighter value and a looser one. */
	static const char *const cases[][3] = {
		{ "network", "none", "engine" },
		{ "rootfs", "readonly", "engine" },
		{ "scratch", "1MiB", "2MiB" },
		{ "scratch-exec", "false", "true" },
		{ "pids", "10", "none" },
		{ "memory", "1GiB", "1025MiB" },
		{ "cpus", "0.5", "1" },
		{ "limits", "ceiling", "default" },
		{ "capabilities", "CAP_KILL", "CAP_KILL,CAP_CHOWN" },
		{ "seccomp", "strict", "agent" },
		{ "seccomp", "agent", "engine" },
		{ "allow-syscalls", "none", "bpf" },
		{ "allow-devices", "none", "/dev/*" },
		{ "allow-mounts", "/a", "/a,/b" },
	};

	(void)state;
	FOR_EACH_IN_ARRAY (row, cases) {
		const char *key = (*row)[0], *tight = (*row)[1], *loose = (*row)[2];
		struct profile roomy = profile_with("agent", text_format("%s=%s", key, loose)),
			       firm = profile_with("agent", text_format("%s=%s", key, tight)),
			       open = profile_with("agent",
						   text_format("%s=%s overridable=%s", key, tight, key));

		assert_string_equal(annotate(&roomy, key, tight), "");
		assert_string_equal(setting_text(setting_find(key), &roomy.settings), tight);
		assert_contains(annotate(&firm, key, loose), "\"overridable\"");
		assert_plain_refusal(annotate(&firm, key, loose));
		assert_string_equal(setting_text(setting_find(key), &firm.settings), tight);
		assert_string_equal(annotate(&open, key, loose), "");
		assert_string_equal(setting_text(setting_find(key), &open.settings), loose);
	}
}

static void other_annotations_are_errors(void **state)
{
	struct profile agent = profile_with("agent", ""), strict = profile_with("strict", ""),
		       oci = profile_with("oci", "");

	(void)state;
	assert_contains(annotate(&agent, "mem", "1G"), "the nearest is agentbox.memory");
	assert_contains(annotate(&agent, "overridable", "none"), "never set by an annotation");
	assert_contains(annotate(&agent, "pids", "many"), "annotation agentbox.pids: expected");
	assert_contains(annotate(&strict, "user", "0:0"), "refuses to loosen");
	assert_contains(annotate(&strict, "user", "engine"), "refuses to loosen");
	assert_contains(annotate(&oci, "pids", "5"), "has no settings");
	assert_false(strings_contain(profile_annotation_names(), "agentbox.overridable"));
	assert_true(strings_contain(profile_annotation_names(), "agentbox.network"));
}

static void a_setting_can_tighten_by_growing(void **state)
{
	struct setting setting = *setting_find("allow-mounts");
	struct profile one = profile_with("agent", "allow-mounts=/a"),
		       two = profile_with("agent", "allow-mounts=/a,/b");

	(void)state;
	setting.flags |= SETTING_MORE_IS_TIGHTER;
	assert_false(setting_loosens(&setting, &two.settings, &one.settings));
	assert_true(setting_loosens(&setting, &one.settings, &two.settings));
}

static void a_saved_profile_comes_back(void **state)
{
	struct profile profile = profile_with("strict", "capabilities=KILL cpus=1.25"), loaded;
	struct error err;

	(void)state;
	assert_ok(
		setting_set_json(setting_find("allow-mounts"), json_of("['/a,b']"), &profile.settings, &err));
	assert_string_equal(annotate(&profile, "pids", "7"), "");
	assert_ok(profile_from_json(profile_to_json(&profile), &loaded, &err));
	assert_string_equal(document_print(profile_to_json(&loaded), 0),
			    document_print(profile_to_json(&profile), 0));
	assert_int_equal(loaded.settings.allow_mounts.count, 1);
	assert_true(strings_contain(loaded.annotated, "pids"));

	assert_ok(profile_from_json(json_of("{'name':'old','hardened':true,'settings':{},'annotated':[]}"),
				    &loaded, &err));
	assert_int_equal(loaded.settings.pids, 1024);
	assert_true(
		profile_from_json(json_of("{'name':'new','hardened':true,'settings':{'x':1},'annotated':[]}"),
				  &loaded, &err) < 0);
	assert_true(profile_from_json(json_of("{'name':'cut','settings':{},'annotated':[]}"), &loaded, &err) <
		    0);
	assert_true(profile_from_json(NULL, &loaded, &err) < 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_have_one_canonical_spelling),
		cmocka_unit_test(bad_values_are_explained_and_change_nothing),
		cmocka_unit_test(durations),
		cmocka_unit_test(annotations_tighten_freely_and_loosen_by_leave),
		cmocka_unit_test(other_annotations_are_errors),
		cmocka_unit_test(a_setting_can_tighten_by_growing),
		cmocka_unit_test(a_saved_profile_comes_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
