/* What holds for every config, tried on generated ones. A round is known by its seed. */
#include "tests/unit/test_profile.h"

#include <linux/mount.h>
#include <stdlib.h>

#include "policy/config/mount_options.h"

#define ROUNDS 4000
#define PICK(...) pick((oci_strings)STRINGS(__VA_ARGS__))

struct round {
	struct profile profile;
	struct oci_config config;
	struct facts facts;
	struct policy result;
};

static bool one_in(long chances)
{
	return lrand48() % chances == 0;
}

static const char *pick(oci_strings choices)
{
	return choices.items[(size_t)lrand48() % choices.count];
}

static oci_strings some_of(const char *words, long chances)
{
	oci_strings all = strings_split(words, " "), some = { 0 };

	for (size_t i = 0; i < all.count; i++)
		if (one_in(chances))
			LIST_APPEND(some, pick(all));
	return some;
}

static struct oci_int some_limit(int64_t scale)
{
	static const int64_t factors[] = { 0, -1, 1, 3, 200 };
	int64_t factor = factors[(size_t)lrand48() % ARRAY_SIZE(factors)];

	return one_in(3) ? (struct oci_int){ 0 } : OCI_INT(factor > 0 ? factor * scale : factor);
}

static void generate_process(struct oci_process *process)
{
	const char *names =
		one_in(10) ? "CAP_KILL CAP_SYS_ADMIN cap_net_admin" : "CAP_KILL CAP_CHOWN cap_setuid";

	*process = (struct oci_process){ .set = true,
					 .cwd = "/",
					 .args = strings_split("x", " "),
					 .user = { true, one_in(2) ? 0 : 1000, one_in(2) ? 0 : 1000 },
					 .no_new_privileges = one_in(2) };
	process->capabilities = (struct oci_capabilities){ true,
							   some_of(names, 1),
							   some_of(names, 2),
							   some_of(names, 4),
							   some_of(names, 2),
							   some_of(names, 4) };
	process->env =
		some_of("HOME= HOME=/ HOME=/root HOME=/work/me HOME=/tmp/me HOME=/var/tmp HOME=home A=b", 5);
	if (one_in(2))
		LIST_APPEND(process->user.additional_gids, 6);
	if (one_in(2))
		LIST_APPEND(process->rlimits,
			    (struct oci_rlimit){ "RLIMIT_NPROC", 50, one_in(2) ? 50 : 90000 });
}

static void generate_mounts(struct round *round)
{
	static const struct host_file files[] = {
		{ "/", HOST_FILE_ROOT },
		{ "/proc", HOST_FILE_PROC },
		{ "/dev", HOST_FILE_DEV },
		{ "/sys", HOST_FILE_SYS, "sysfs" },
		{ "/sys/fs/bpf", HOST_FILE_KERNEL, "bpf" },
		{ "/run/a.sock", HOST_FILE_SOCKET },
		{ "/run", HOST_FILE_SOCKET_DIRECTORY, "/run/a.sock" },
		{ "/dev/sda", HOST_FILE_DEVICE, NULL, { 'b', 8, 0 } },
		{ "/dev/null", HOST_FILE_DEVICE, NULL, { 'c', 1, 3 } },
	};
	size_t count = (size_t)lrand48() % 4;
	struct source_facts *sources = NEW_ARRAY(struct source_facts, count + 1);

	for (size_t i = 0; i < count; i++) {
		struct oci_mount mount = {
			PICK("/work", "/tmp", "/var", "/etc/hosts", "/a/../sys", "/proc", "/root"), "bind"
		};

		mount.options = some_of(
			"ro rw rro rrw suid rsuid nosuid rnosuid dev rdev nodev rnodev noexec rbind rprivate",
			5);
		sources[i].file = one_in(3) ? files[(size_t)lrand48() % ARRAY_SIZE(files)]
					    : (struct host_file){ "/data" };
		mount.source = sources[i].file.path;
		if (one_in(20))
			LIST_APPEND(mount.options, PICK("rshared", "remount"));
		if (one_in(4) && !strings_contain(mount.options, "rbind"))
			mount.type = PICK("tmpfs", "tmpfs", "cgroup", "sysfs", "proc", "debugfs");
		LIST_APPEND(round->config.mounts, mount);
	}
	round->facts.sources = sources;
}

static void generate_linux(struct round *round)
{
	struct oci_linux *linux_ = &round->config.linux_;
	struct oci_resources *resources = &linux_->resources;

	linux_->set = resources->set = resources->pids.set = resources->memory.set = resources->cpu.set =
		true;
	for (enum namespace_index index = NAMESPACE_IPC; index < NAMESPACE_COUNT; index++) {
		long chances =
			index == NAMESPACE_IPC || index == NAMESPACE_PID || index == NAMESPACE_MOUNT ? 40 : 3;

		if (!one_in(chances))
			LIST_APPEND(linux_->namespaces,
				    (struct oci_namespace){ namespace_types[index].name,
							    one_in(chances) ? "/ns" : NULL });
		round->facts.namespaces[index].is_host = one_in(2);
	}
	linux_->masked_paths = some_of("/proc/kcore /proc/keys /secret", 2);
	resources->pids.limit = some_limit(50);
	resources->memory.limit = some_limit(100 * MIB);
	resources->memory.swap = some_limit(200 * MIB);
	resources->cpu.quota = some_limit(40000);
	resources->cpu.period = one_in(2) ? OCI_UINT(10000) : (struct oci_uint){ 0 };
	if (one_in(3))
		LIST_APPEND(resources->unified,
			    (struct oci_pair){ PICK("pids.max", "memory.max", "memory.swap.max", "cpu.max",
						    "memory.high"),
					       PICK("max", "0", "999999999") });
	if (one_in(6))
		LIST_APPEND(resources->devices,
			    (struct oci_device_rule){ !one_in(4), PICK("c", "c", "a"), OCI_INT(1),
						      OCI_INT(one_in(2) ? 3 : 1), "rwm" });
}

static void generate(struct round *round, long seed)
{
	srand48(seed);

	oci_strings settings = some_of(
		"network=engine rootfs=engine pids=none memory=none cpus=2 limits=ceiling user=7 user=0:5 "
		"capabilities=KILL,NET_ADMIN seccomp=engine allow-mounts=/run rootfs=ephemeral "
		"hide=/work/.env timeout=9s inbound=80",
		5);

	*round = (struct round){ profile_with(PICK("agent", "strict"), strings_join(settings, " ")),
				 { "1.3.0", .root = { true, "rootfs", one_in(3) } } };
	round->facts = (struct facts){ .limits_pids = !one_in(6),
				       .limits_memory = !one_in(6),
				       .limits_swap = !one_in(6),
				       .limits_cpu = !one_in(9),
				       .host_has_swap = one_in(2),
				       .root_is_host_root = one_in(2),
				       .image = { false, !one_in(9), !one_in(9), one_in(3) ? NULL : "/root",
						  one_in(2) } };
	generate_process(&round->config.process);
	generate_mounts(round);
	generate_linux(round);
}

static long current_seed;

static int name_the_seed(void **state)
{
	(void)state;
	if (current_seed < ROUNDS)
		print_error("with the seed %ld\n", current_seed);
	return 0;
}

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
