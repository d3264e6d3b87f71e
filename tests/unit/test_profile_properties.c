/* What holds for every config, tried on generated ones. */
#define ROUNDS 4000
#include "tests/unit/generated.h"

#include <linux/mount.h>

#include "policy/config/mount_options.h"

static void for_accepted_configs(void (*check)(const struct round *round))
{
	size_t accepted = 0;

	for (current_seed = 0; current_seed < ROUNDS; current_seed++) {
		struct arena_block *mark = arena_mark();
		struct round round;

		generate(&round, current_seed);

		const char *input = config_text(&round.config);

		profile_rewrite(&round.profile, &round.config, &round.facts, &round.result);
		assert_string_equal(config_text(&round.config), input);

		const char *refusal = refusal_of(&round.profile, &round.result);

		assert_plain_refusal(refusal);
		if (!*refusal)
			check(&round);
		accepted += !*refusal;
		arena_release(mark);
	}
	assert_in_range(accepted, ROUNDS / 5, ROUNDS * 4 / 5);
}

static void check_second_pass(const struct round *round)
{
	const struct policy *first = &round->result;
	struct policy again;

	profile_rewrite(&round->profile, &round->result.config, &round->facts, &again);
	assert_string_equal(refusal_of(&round->profile, &again), "");
	assert_string_equal(config_text(&again.config), config_text(&round->result.config));
	assert_int_equal(again.private_network, first->private_network);
	assert_int_equal(again.root.kind, first->root.kind);
	assert_true(text_equal(again.scratch.home, first->scratch.home));
	assert_string_equal(strings_join(again.scratch.directories, " "),
			    strings_join(first->scratch.directories, " "));
}

static bool has_name(oci_strings names, const char *name)
{
	FOR_EACH (each, names)
		if (strcasecmp(*each, name) == 0)
			return true;
	return false;
}

static void check_process(const struct settings *settings, const struct oci_process *in,
			  const struct oci_process *out)
{
	const struct oci_capabilities *had = &in->capabilities, *has = &out->capabilities;
	const oci_strings before[] = { had->bounding, had->effective, had->permitted, had->inheritable,
				       had->ambient },
			  after[] = { has->bounding, has->effective, has->permitted, has->inheritable,
				      has->ambient };
	bool demoted = in->user.uid == 0 && settings->user.set;

	assert_true(out->no_new_privileges);
	assert_int_equal(out->user.uid, demoted ? settings->user.uid : in->user.uid);
	assert_int_equal(out->user.gid, demoted ? settings->user.gid : in->user.gid);
	assert_int_equal(out->user.additional_gids.count, demoted ? 0 : in->user.additional_gids.count);
	for (size_t set = 0; set < ARRAY_SIZE(after); set++)
		FOR_EACH (name, after[set]) {
			assert_true(strings_contain(settings->capabilities, *name));
			assert_true(has_name(before[set], *name) ||
				    (demoted && has_name(had->permitted, *name)));
		}
	if (in->rlimits.count > 0)
		assert_true(out->rlimits.items[0].hard <= in->rlimits.items[0].hard);
}

static uint64_t attributes_of(const struct mount_options *options)
{
	return (options->top.set & ~options->tree.clear) | options->tree.set;
}

static void check_mount(const struct settings *settings, const struct oci_mount *in,
			const struct oci_mount *out, const struct host_file *file)
{
	bool exempt = settings->allow_mounts.count > 0 && path_within(file->path, "/run");
	struct mount_options before, after;

	mount_options_parse(in, &before);
	mount_options_parse(out, &after);
	assert_string_equal(out->source, in->source);
	assert_int_equal(attributes_of(&before) & ~attributes_of(&after), 0);
	assert_false(after.remount);
	if (!after.bind) {
		assert_true(text_equal(out->type, "tmpfs") || text_equal(out->destination, "/proc") ||
			    mount_options_readonly(&after));
		assert_string_not_equal(out->type, "debugfs");
		return;
	}
	assert_true(after.tree.set & MOUNT_ATTR_NOSUID);
	assert_true((after.tree.set & MOUNT_ATTR_NODEV) || text_equal(file->path, "/dev/null"));
	assert_true(exempt || !strings_contain(out->options, "rshared"));
	assert_true(exempt || file->kind == HOST_FILE_ORDINARY || text_equal(file->path, "/dev/null") ||
		    (file->kind == HOST_FILE_SYS && (after.tree.set & MOUNT_ATTR_RDONLY)));
}

/* Finite, and no more than the config or the profile gave. */
static void check_limit(const struct round *round, const char *file, double ours, double in, double out)
{
	assert_true(out > 0);
	if (round->profile.settings.limits == LIMITS_CEILING)
		assert_true(out <= ours);
	if (!pairs_get(round->config.linux_.resources.unified, file))
		assert_true(out <= (in > 0 ? in : ours));
	assert_null(pairs_get(round->result.config.linux_.resources.unified, file));
}

static double thousandths(const struct oci_cpu *cpu)
{
	return 1000.0 * (double)cpu->quota.value / (double)(cpu->period.value ?: 100000);
}

static void check_resources(const struct round *round)
{
	const struct oci_resources *in = &round->config.linux_.resources,
				   *out = &round->result.config.linux_.resources;
	const struct settings *settings = &round->profile.settings;
	const struct oci_process *process = &round->result.config.process;

	if (settings->pids && !round->facts.limits_pids) {
		assert_int_equal(process->rlimits.count, 1);
		assert_false(round->facts.root_is_host_root && process->user.uid == 0);
	}
	if (settings->pids)
		check_limit(round, "pids.max", settings->pids, in->pids.limit.value,
			    round->facts.limits_pids ? (double)out->pids.limit.value
						     : (double)process->rlimits.items[0].hard);
	if (settings->memory && (round->facts.limits_memory || settings->limits == LIMITS_CEILING))
		check_limit(round, "memory.max", settings->memory, in->memory.limit.value,
			    out->memory.limit.value);
	if (settings->memory && settings->limits == LIMITS_CEILING && round->facts.host_has_swap)
		assert_int_equal(out->memory.swap.value, out->memory.limit.value);
	if (settings->cpus)
		check_limit(round, "cpu.max", settings->cpus, thousandths(&in->cpu), thousandths(&out->cpu));
	FOR_EACH (rule, out->devices)
		assert_true(!rule->allow || (text_equal(rule->type, "c") && rule->minor.value == 3));
}

static void check_grants(const struct round *round)
{
	const struct oci_config *in = &round->config, *out = &round->result.config;
	const struct settings *settings = &round->profile.settings;
	const enum namespace_index own[] = { NAMESPACE_MOUNT, NAMESPACE_PID, NAMESPACE_IPC,
					     NAMESPACE_CGROUP };

	check_process(settings, &in->process, &out->process);
	assert_int_equal(out->mounts.count, in->mounts.count);
	for (size_t i = 0; i < out->mounts.count; i++)
		check_mount(settings, &in->mounts.items[i], &out->mounts.items[i],
			    &round->facts.sources[i].file);
	check_resources(round);
	assert_int_equal(out->root.readonly, in->root.readonly || settings->rootfs == ROOTFS_READONLY);
	assert_int_equal(round->result.root.kind == ROOT_OVERLAY,
			 !in->root.readonly && settings->rootfs == ROOTFS_EPHEMERAL);
	assert_int_equal(round->result.monitor.timeout_ms, settings->timeout);
	assert_true(round->result.monitor.inbound.count <= settings->inbound.count);
	FOR_EACH (path, settings->hide)
		assert_true(strings_contain(out->linux_.masked_paths, *path));
	assert_int_equal(round->result.private_network, settings->network == NETWORK_NONE);
	assert_int_equal(round->result.syscalls.enforced, settings->seccomp != SYSCALLS_ENGINE);
	FOR_EACH_IN_ARRAY (index, own) {
		assert_non_null(config_namespace(out, *index));
		assert_null(config_namespace(out, *index)->path);
	}
	FOR_EACH (path, in->linux_.masked_paths)
		assert_true(strings_contain(out->linux_.masked_paths, *path));
}

static void a_second_pass_changes_nothing(void **state)
{
	(void)state;
	for_accepted_configs(check_second_pass);
}

static void nothing_is_granted_that_was_not_given(void **state)
{
	(void)state;
	for_accepted_configs(check_grants);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_second_pass_changes_nothing, name_the_seed),
		cmocka_unit_test_teardown(nothing_is_granted_that_was_not_given, name_the_seed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
