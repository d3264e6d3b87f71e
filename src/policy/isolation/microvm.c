/* A microVM: a distribution's Linux under QEMU, which runs inside the container and shares its root. */
#include <inttypes.h>
#include <sys/param.h>

#include "policy/config/host_rules.h"
#include "policy/isolation/own_kernel.h"
#include "policy/isolation/walls.h"
#include "policy/profile/quantity.h"

#define UNDER "a microVM"
/* What QEMU and virtiofsd need beside the guest's memory. An emulated processor also keeps translated code.
 */
#define HOST_MEMORY (48 * MIB)
#define EMULATOR_MEMORY (80 * MIB)
/* That leaves the guest 150 MiB or more. */
#define LEAST_MEMORY (384 * MIB)
#define UNLIMITED_GUEST_MEMORY ((uint64_t)4096 * MIB)
#define MOST_CPUS 32
#define HOST_TASKS 256
#define CPU_PERIOD 100000

static const struct wall_engine engines[] = {
	{ .program = "qemu-system-x86_64", .package = "qemu-system-x86" },
	{ 0 },
};

static const struct wall_setting settings[] = {
	{ .key = "network", .how = "the guest's network card leads only to the gateway", .only = "none" },
	{ .key = "allow-hosts", .how = "the gateway, through QEMU's user-mode network; IPv4 only" },
	{ .key = "inbound", .how = "the gateway, through QEMU's user-mode network; listed ports only" },
	{ .key = "proxy" },
	{ .key = "secrets" },
	{ .key = "rootfs" },
	{ .key = "scratch" },
	{ .key = "scratch-exec", .how = "noexec in the guest" },
	{ .key = "disk" },
	{ .key = "pids", .how = "a cgroup in the guest" },
	{ .key = "memory", .how = "the cgroup; the guest gets what QEMU leaves of it" },
	{ .key = "cpus", .how = "the cgroup, which counts QEMU too" },
	{ .key = "limits" },
	{ .key = "timeout" },
	{ .key = "cpu-time" },
	{ .key = "max-output" },
	{ .key = "user", .how = "the process's credentials in the guest" },
	{ .key = "userns" },
	{ .key = "isolation" },
	{ .key = "isolation-engine", .how = "it names QEMU" },
	{ .key = "vm-kernel", .how = "QEMU boots it" },
	{ .key = "vm-accel", .how = "QEMU's accelerator; it never falls back" },
	{ .key = "capabilities", .how = "the process's capability sets in the guest" },
	{ .key = "seccomp", .how = "a seccomp filter in the guest" },
	{ .key = "allow-syscalls", .how = "a seccomp filter in the guest" },
	{ .key = "allow-devices", .how = "the guest has only devices of its own", .only = "none" },
	{ .key = "allow-mounts", .how = "the profile; a socket cannot be shared" },
	{ .key = "hide" },
	{ .key = "deny-patterns" },
	{ .key = "volume-owner" },
	{ .key = "audit" },
	{ .key = "overridable" },
	{ 0 },
};

/*
 * A guest comes to fill all its memory with cached files, and never gives any back. So the scratch space,
 * which the same cgroup pays for, gets its share beforehand. The host's page tables grow with the guest.
 */
static void size_memory(struct rewrite *rewrite)
{
	struct vm_policy *vm = &rewrite->policy.vm;
	int64_t configured = rewrite->config.linux_.resources.memory.limit.value;
	uint64_t limit = configured > 0 ? (uint64_t)configured : rewrite->settings->memory;
	uint64_t scratch = rewrite->policy.box.directory ? 0 : MIN(rewrite->policy.scratch.size, limit / 4);
	uint64_t reserved = HOST_MEMORY + (vm->is_emulated ? EMULATOR_MEMORY : 0) + scratch + limit / 128;

	vm->memory = limit == NO_LIMIT ? UNLIMITED_GUEST_MEMORY : (limit - MIN(limit, reserved)) / MIB * MIB;
	if (limit != NO_LIMIT && limit < LEAST_MEMORY)
		refuse(rewrite, "memory", "a microVM in %s; give it a memory limit of at least %s",
		       size_text(limit), size_text(LEAST_MEMORY));
	else
		changed(rewrite, "memory", "gave the guest %s", size_text(vm->memory));
}

/* More emulated processors only make the boot slower. */
static void count_cpus(struct rewrite *rewrite)
{
	const struct oci_cpu *cpu = &rewrite->config.linux_.resources.cpu;
	uint64_t period = cpu->period.value ?: CPU_PERIOD,
		 count = MIN(rewrite->facts->engine.vm.host_cpus, MOST_CPUS);

	if (cpu->quota.value > 0)
		count = MIN(count, ((uint64_t)cpu->quota.value - 1) / period + 1);
	rewrite->policy.vm.cpus = rewrite->policy.vm.is_emulated ? 1 : (uint32_t)MAX(count, 1);
}

static void move_pids_limit(struct rewrite *rewrite)
{
	struct oci_int *limit = &rewrite->config.linux_.resources.pids.limit;

	rewrite->policy.wall_pids = limit->value > 0 ? (uint64_t)limit->value : rewrite->settings->pids;
	if (limit->value > 0)
		limit->value = HOST_TASKS;
}

static void judge_host_rule(struct rewrite *rewrite, const struct host_rule *rule, const char *text)
{
	struct in6_addr localhost;

	if (rule->kind != HOST_RULE_RANGE || !address_parse("127.0.0.1", &localhost))
		return;

	bool is_localhost = rule->range.bits == 128 && range_contains(&rule->range, &localhost);

	if (is_localhost)
		LIST_APPEND(rewrite->policy.vm.loopback_ports, rule->port);
	else if (!address_is_ipv4(&rule->range.base) || address_is_loopback(&rule->range.base))
		refuse(rewrite, "allow-hosts",
		       "%.100s in \"allow-hosts\" under " UNDER
		       ", which has no IPv6, and of the host's loopback "
		       "only 127.0.0.1; list the host by its name",
		       text);
}

static void judge_network(struct rewrite *rewrite)
{
	const struct monitor_policy *monitor = &rewrite->policy.monitor;
	const struct namespace_facts *joined = &rewrite->facts->namespaces[NAMESPACE_NETWORK];
	host_rules rules = { 0 };
	struct error ignored;

	if (joined->peer_has_private_network && !joined->peer_is_microvm)
		refuse(rewrite, "isolation",
		       "the network of container %s under " UNDER
		       ", whose localhost is its own; run it by itself, " ELSEWHERE,
		       joined->peer_id);
	if (monitor->inbound_any)
		refuse(rewrite, "inbound",
		       "\"inbound\": \"any\" under " UNDER
		       ", as the host cannot see what listens in it; list the ports");
	if (host_rules_parse(monitor->allow_hosts, &rules, &ignored) == 0)
		for (size_t i = 0; i < MIN(rules.count, monitor->allow_hosts.count); i++)
			judge_host_rule(rewrite, &rules.items[i], monitor->allow_hosts.items[i]);
}

static void judge_sockets(struct rewrite *rewrite)
{
	const struct caller_facts *caller = &rewrite->facts->caller;

	if (caller->service.notify_directory)
		refuse(rewrite, "isolation",
		       "NOTIFY_SOCKET under " UNDER
		       ", which cannot reach the host's sockets; unset it, " ELSEWHERE);
	for (size_t i = 0; i < rewrite->config.mounts.count; i++) {
		const struct host_file *file = &rewrite->facts->sources[i].file;

		if (file->kind == HOST_FILE_SOCKET || file->kind == HOST_FILE_SOCKET_DIRECTORY)
			refuse(rewrite, "isolation",
			       "%.200s under " UNDER
			       ", which cannot reach the host's sockets; drop the mount, " ELSEWHERE,
			       file->path);
	}
}

static void judge_process(struct rewrite *rewrite, const struct policy *policy)
{
	(void)policy;
	own_kernel_judge_process(rewrite, UNDER);
}

static void allow_kvm(struct rewrite *rewrite)
{
	struct oci_resources *resources = &rewrite->config.linux_.resources;

	resources->set = true;
	LIST_UNSHARE(resources->devices);
	LIST_APPEND(resources->devices, (struct oci_device_rule){ .allow = true,
								  .type = "c",
								  .major = OCI_INT(KVM_MAJOR),
								  .minor = OCI_INT(KVM_MINOR),
								  .access = "rwm" });
	changed(rewrite, "vm-accel", "let QEMU open /dev/kvm");
}

static void rewrite_microvm(struct rewrite *rewrite)
{
	struct vm_policy *vm = &rewrite->policy.vm;

	vm->files = rewrite->facts->engine.vm;
	vm->is_emulated = rewrite->settings->vm_accel == VM_ACCEL_EMULATED;
	if (vm->is_emulated)
		note(rewrite, "vm-accel",
		     "an emulated processor is for tests: QEMU does not make it a security boundary");
	else
		allow_kvm(rewrite);
	changed(rewrite, "isolation", "boots %s", vm->files.kernel);
	size_memory(rewrite);
	count_cpus(rewrite);
	move_pids_limit(rewrite);
	own_kernel_judge_config(rewrite, UNDER);
	judge_network(rewrite);
	judge_sockets(rewrite);
	judge_process(rewrite, NULL);
	own_kernel_refuse_action(rewrite, "SCMP_ACT_NOTIFY", UNDER, "which cannot pass a listener out");
}

static void rewrite_update(struct rewrite *rewrite, const struct policy *policy)
{
	struct oci_int limit = rewrite->config.linux_.resources.memory.limit;

	own_kernel_judge_pids_update(rewrite, policy, UNDER);
	if (limit.set && limit.value != 0 &&
	    limit.value != policy->config.linux_.resources.memory.limit.value)
		refuse(rewrite, "isolation",
		       "a new memory limit under " UNDER
		       ", whose memory is fixed at the start; make a new container");
}

const struct wall wall_microvm = {
	.name = "microvm",
	.summary = "a Linux of its own, under QEMU, answers the system calls",
	.engines = engines,
	.settings = settings,
	.rewrite = rewrite_microvm,
	.rewrite_exec = judge_process,
	.rewrite_update = rewrite_update,
};
