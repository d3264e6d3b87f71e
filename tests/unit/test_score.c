/* The score and its advice, on generated profiles and configs. */
#define ROUNDS 1000
#include "tests/unit/generated.h"

#include <fcntl.h>

#include "policy/score.h"
#include "sys/file.h"

#define give_up(...) assert_string_equal(text_format(__VA_ARGS__), "")

/* Each setting's values, from the tightest to the loosest. The last five settings have no such order. */
static const struct ladder {
	const char *key, *values;
} ladders[] = {
	{ "network", "none engine" },
	{ "allow-hosts", "none a.b.test a.b.test,192.0.2.1 *.b.test,192.0.2.1 *.b.test,192.0.2.0/24" },
	{ "inbound", "none 80 80,81 any" },
	{ "secrets", "none A@a.test A@a.test,B@b.test" },
	{ "rootfs", "readonly ephemeral engine" },
	{ "scratch", "1m 1g none" },
	{ "scratch-exec", "false true" },
	{ "disk", "1g 10g none" },
	{ "pids", "10 1024 none" },
	{ "memory", "64m 4g none" },
	{ "cpus", "1 2 none" },
	{ "limits", "ceiling default" },
	{ "timeout", "1s 1h none" },
	{ "cpu-time", "1s 1h none" },
	{ "max-output", "1m 16m none" },
	{ "userns", "private auto host" },
	{ "capabilities", "none KILL KILL,NET_RAW,SYS_PTRACE KILL,NET_RAW,SYS_PTRACE,NET_ADMIN,SYS_ADMIN" },
	{ "seccomp", "strict agent engine" },
	{ "allow-syscalls", "none bpf bpf,mount" },
	{ "allow-devices", "none /dev/fuse /dev/fuse,/dev/sda" },
	{ "allow-mounts", "none /run /run,/" },
	{ "hide", "/work,/secret /work none" },
	{ "deny-patterns", "halt none" },
	{ "volume-owner", "keep map" },
	{ "overridable", "none pids pids,network" },
	{ "user", "65534 7 engine" },
	{ "isolation", "gvisor wasm namespaces" },
	{ "isolation", "microvm namespaces" }, /* when it is emulated, it is below the other walls */
	{ "isolation-engine", "none" },
	{ "vm-kernel", "none" },
	{ "vm-accel", "kvm emulated" },
	{ "proxy", "none" },
	{ "audit", "none" },
};

static void set(struct round *round, const char *key, const char *value)
{
	struct error err;

	if (text_equal(key, "deny-patterns"))
		round->profile.settings.deny_patterns = (oci_strings){ 0 };
	assert_ok(setting_set(setting_find(key), value, &round->profile.settings, &err));
}

/* Returns the weaknesses. */
static unsigned decide(struct round *round)
{
	round->facts.engine.path =
		round->profile.settings.isolation == ISOLATION_WASM ? "/usr/bin/wasmedge" : "/usr/bin/runsc";
	profile_rewrite(&round->profile, &round->config, &round->facts, &round->result);
	return policy_weaknesses(&round->result);
}

static bool is_refused(const struct round *round)
{
	return *refusal_of(&round->profile, &round->result);
}

static void for_each_round(void (*check)(struct round *round))
{
	for (current_seed = 0; current_seed < ROUNDS; current_seed++) {
		struct arena_block *mark = arena_mark();
		struct round round;

		generate(&round, current_seed);
		FOR_EACH_IN_ARRAY (ladder, ladders)
			if (one_in(6))
				set(&round, ladder->key, pick(strings_split(ladder->values, " ")));
		if (one_in(2))
			round.config.linux_.seccomp = (struct oci_seccomp){
				.set = true, .default_action = PICK("SCMP_ACT_ERRNO", "SCMP_ACT_ALLOW")
			};
		if (config_namespace(&round.config, NAMESPACE_USER)) {
			LIST_APPEND(round.config.linux_.uid_mappings,
				    (struct oci_id_mapping){ 0, one_in(3) ? 0 : 100000,
							     one_in(3) ? 1001 : 65536 });
			round.config.linux_.gid_mappings = round.config.linux_.uid_mappings;
		}
		check(&round);
		arena_release(mark);
	}
}

static void assert_no_lower(unsigned tighter, unsigned looser, const char *what)
{
	FOR_EACH_SCORE_PART (part)
		if (score_of(tighter, part) < score_of(looser, part))
			give_up("%s lowers \"%s\"", what, score_headings[part].name);
}

static void climb_ladders(struct round *round)
{
	FOR_EACH_IN_ARRAY (ladder, ladders) {
		oci_strings values = strings_split(ladder->values, " ");
		size_t step = (size_t)lrand48() % values.count;
		struct round tighter = *round, looser = *round;

		if (step == 0)
			continue;
		set(&tighter, ladder->key, values.items[(size_t)lrand48() % step]);
		set(&looser, ladder->key, values.items[step]);
		assert_true(setting_loosens(setting_find(ladder->key), &looser.profile.settings,
					    &tighter.profile.settings));
		assert_no_lower(decide(&tighter), decide(&looser), ladder->key);
	}
}

static void tightening_a_setting_never_lowers_a_part(void **state)
{
	oci_strings keys = { 0 };

	(void)state;
	FOR_EACH_IN_ARRAY (ladder, ladders)
		LIST_APPEND(keys, ladder->key);
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (!strings_contain(keys, setting->key))
			give_up("\"%s\" has no ladder", setting->key);
	for_each_round(climb_ladders);
}

static void compare_walls(struct round *round)
{
	struct round plain = *round;

	set(&plain, "isolation", "namespaces");
	set(&plain, "seccomp", "strict");
	set(&plain, "allow-syscalls", "none");
	set(round, "isolation", PICK("gvisor", "wasm"));
	assert_true(score_of(decide(round), SCORE_SYSCALLS) > score_of(decide(&plain), SCORE_SYSCALLS));
}

static void a_wall_beats_any_filter(void **state)
{
	(void)state;
	for_each_round(compare_walls);
}

static void drop_namespace_paths(struct oci_config *config)
{
	FOR_EACH (entry, config->linux_.namespaces)
		entry->path = NULL;
}

static void add_namespace(struct oci_config *config, enum namespace_index index)
{
	LIST_UNSHARE(config->linux_.namespaces);
	if (!config_namespace(config, index))
		LIST_APPEND(config->linux_.namespaces, (struct oci_namespace){ namespace_types[index].name });
}

static void change_mounts(struct round *round, const char *text)
{
	LIST_UNSHARE(round->config.mounts);
	FOR_EACH (mount, round->config.mounts) {
		const char *list = text_after(text, "make these mounts read-only:");

		LIST_UNSHARE(mount->options);
		if (list && strings_contain(strings_split(list, ", "), path_clean(mount->destination)))
			LIST_APPEND(mount->options, "rro");
	}
	if (strstr(text, "drop the mounts"))
		round->config.mounts.count = 0;
}

/* Does as a reader of the text would. */
static void follow(struct round *round, struct score_advice advice)
{
	struct oci_config *config = &round->config;
	struct oci_linux *linux_ = &config->linux_;
	const char *text = advice.text;

	FOR_EACH (setting, advice.settings) {
		assert_contains(text, text_format("set \"%s\" to \"%s\"", setting->key, setting->value));
		set(round, setting->key, setting->value);
	}
	change_mounts(round, text);
	if (strstr(text, "use the profile \"agent\""))
		round->profile = profile_with("agent", "");
	if (strstr(text, "drop every capability") || strstr(text, "drop those that the config adds"))
		config->process.capabilities = (struct oci_capabilities){ .set = true };
	if (strstr(text, "drop the added devices"))
		linux_->resources.devices.count = 0;
	if (strstr(text, "maskedPaths")) {
		linux_->masked_paths = strings_split("/proc/kcore", " ");
		linux_->readonly_paths = strings_split("/proc/sys", " ");
	}
	for (enum namespace_index index = 0; index < NAMESPACE_COUNT; index++)
		if (strstr(text, "add a") && strstr(text, text_format(" %s ", namespace_types[index].name)))
			add_namespace(config, index);
	if (strstr(text, "maps uid 0 to another id")) {
		linux_->uid_mappings = (oci_id_mappings){ 0 };
		LIST_APPEND(linux_->uid_mappings, (struct oci_id_mapping){ 0, 100000, 65536 });
	}
	if (strstr(text, "another user than root"))
		config->process.user.uid = 1000;
	if (strstr(text, "add a seccomp filter"))
		linux_->seccomp = (struct oci_seccomp){ .set = true, .default_action = "SCMP_ACT_ERRNO" };
	config->root.readonly |= strstr(text, "root.readonly") != NULL;
	config->process.no_new_privileges |= strstr(text, "noNewPrivileges") != NULL;
}

static size_t followed;

static void follow_each_part(struct round *round)
{
	/* The policy knows neither which cgroups the host has, nor whose a joined namespace is. */
	round->facts.limits_pids = round->facts.limits_memory = round->facts.limits_swap = true;
	round->facts.limits_cpu = true;
	drop_namespace_paths(&round->config);
	if (one_in(4))
		round->profile = profile_with("oci", "");

	unsigned before = decide(round);

	FOR_EACH_SCORE_PART (part) {
		struct score_advice advice = score_advise(&round->result, part);
		struct round next = *round;

		if (is_refused(round) || advice.gain == 0)
			continue;
		follow(&next, advice);

		unsigned after = decide(&next), promised = score_of(before, part) + advice.gain;
		/* These can close more than they are meant to. */
		bool may_exceed = next.profile.hardened != round->profile.hardened ||
				  next.result.private_users != round->result.private_users ||
				  next.config.mounts.count != round->config.mounts.count ||
				  strstr(advice.text, "these mounts");

		if (is_refused(&next))
			give_up("%s: %s", advice.text, refusal_of(&next.profile, &next.result));
		if (may_exceed ? score_of(after, part) < promised : score_of(after, part) != promised)
			give_up("%s: \"%s\" is %u, not %u", advice.text, score_headings[part].name,
				score_of(after, part), promised);
		assert_no_lower(after, before, advice.text);
		followed++;
	}
}

static void advice_is_accepted_and_gains_what_it_says(void **state)
{
	(void)state;
	for_each_round(follow_each_part);
	assert_true(followed > ROUNDS);
}

static void the_docs_have_the_same_rules(void **state)
{
	const char *path = text_format("%s/docs/score.md", getenv("srcdir") ?: "..");
	char *page;
	size_t length;
	struct builder tables = { 0 };
	unsigned weights = 0;

	(void)state;
	for (enum score_part part = SCORE_FILES; part < SCORE_TOTAL; part++) {
		const struct score_heading *heading = &score_headings[part];
		unsigned costs = 0;

		builder_format(&tables, "\n| Cost | For %s, %u%% of the total |\n|---|---|\n", heading->name,
			       heading->weight);
		for (const struct score_rule *rule = score_rules; rule->text; rule++)
			if (rule->part == part) {
				builder_format(&tables, "| %u | %s |\n", rule->cost, rule->text);
				costs += rule->cost;
			}
		assert_int_equal(costs, 100);
		weights += heading->weight;
	}
	assert_int_equal(weights, 100);
	assert_int_equal(file_read(AT_FDCWD, path, MIB, &page, &length), 0);
	assert_contains(page, text_format("%s\n#", builder_text(&tables)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(tightening_a_setting_never_lowers_a_part, name_the_seed),
		cmocka_unit_test_teardown(a_wall_beats_any_filter, name_the_seed),
		cmocka_unit_test_teardown(advice_is_accepted_and_gains_what_it_says, name_the_seed),
		cmocka_unit_test(the_docs_have_the_same_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
