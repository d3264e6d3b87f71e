/* Random profiles, configs and facts. A round is known by its seed, from 0 up to the includer's ROUNDS. */
#pragma once

#include "tests/unit/test_profile.h"

#include <stdlib.h>

#define PICK(...) pick((oci_strings)STRINGS(__VA_ARGS__))

struct round {
	struct profile profile;
	struct oci_config config;
	struct facts facts;
	struct policy result;
};

static inline bool one_in(long chances)
{
	return lrand48() % chances == 0;
}

static const char *pick(oci_strings choices)
{
	return choices.items[(size_t)lrand48() % choices.count];
}

static inline oci_strings some_of(const char *words, long chances)
{
	oci_strings all = strings_split(words, " "), some = { 0 };

	for (size_t i = 0; i < all.count; i++)
		if (one_in(chances))
			LIST_APPEND(some, pick(all));
	return some;
}

static inline struct oci_int some_limit(int64_t scale)
{
	static const int64_t factors[] = { 0, -1, 1, 3, 200 };
	int64_t factor = factors[(size_t)lrand48() % ARRAY_SIZE(factors)];

	return one_in(3) ? (struct oci_int){ 0 } : OCI_INT(factor > 0 ? factor * scale : factor);
}

static inline void generate_process(struct oci_process *process)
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

static inline void generate_mounts(struct round *round)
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

static inline void generate_linux(struct round *round)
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

static inline void generate(struct round *round, long seed)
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

static inline int name_the_seed(void **state)
{
	(void)state;
	if (current_seed < ROUNDS)
		print_error("with the seed %ld\n", current_seed);
	return 0;
}
