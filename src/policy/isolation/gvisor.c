/* gVisor: a kernel in user space. It runs inside the container, and is shown the container's own mounts. */
#include "policy/isolation/gvisor.h"

#include <inttypes.h>
#include <sys/param.h>

#include "policy/isolation/own_kernel.h"
#include "policy/isolation/walls.h"

#define UNDER "gVisor"
#define KERNEL_MAX_PIDS (4 * 1024 * 1024)

static const struct wall_engine engines[] = {
	{ .program = "runsc", .package = "runsc" },
	{ 0 },
};

static const struct wall_setting settings[] = {
	{ .key = "network",
	  .how = "gVisor's own loopback; the container's network only if a setting needs it" },
	{ .key = "allow-hosts" },
	{ .key = "inbound" },
	{ .key = "proxy" },
	{ .key = "secrets" },
	{ .key = "rootfs" },
	{ .key = "scratch" },
	{ .key = "scratch-exec" },
	{ .key = "disk" },
	{ .key = "pids", .how = "RLIMIT_NPROC in gVisor, and a higher limit on gVisor itself" },
	{ .key = "memory", .how = "the cgroup, which counts gVisor too" },
	{ .key = "cpus", .how = "the cgroup, which counts gVisor too" },
	{ .key = "limits" },
	{ .key = "timeout" },
	{ .key = "cpu-time" },
	{ .key = "max-output" },
	{ .key = "user", .how = "the process's credentials in gVisor" },
	{ .key = "userns" },
	{ .key = "isolation" },
	{ .key = "isolation-engine", .how = "it names runsc" },
	{ .key = "vm-kernel" },
	{ .key = "vm-accel" },
	{ .key = "capabilities", .how = "the process's capability sets in gVisor" },
	{ .key = "seccomp", .how = "a seccomp filter in gVisor, which cannot report what it denies" },
	{ .key = "allow-syscalls", .how = "a seccomp filter in gVisor" },
	{ .key = "allow-devices", .how = "gVisor has only devices of its own", .only = "none" },
	{ .key = "allow-mounts" },
	{ .key = "hide" },
	{ .key = "deny-patterns" },
	{ .key = "volume-owner" },
	{ .key = "audit" },
	{ .key = "overridable" },
	{ 0 },
};

/* Each process is a stub with a few threads on the host. The rest is for gVisor's kernel and its gofer. */
uint64_t gvisor_host_tasks(uint64_t pids)
{
	return MIN(4 * MIN(pids, KERNEL_MAX_PIDS) + 256, KERNEL_MAX_PIDS);
}

/* gVisor dies if the host refuses it a thread, so the workload has to meet a limit of its own first. */
static void move_pids_limit(struct rewrite *rewrite)
{
	struct oci_int *limit = &rewrite->config.linux_.resources.pids.limit;
	uint64_t pids = (uint64_t)limit->value;

	if (limit->value <= 0)
		return;
	rewrite->policy.wall_pids = pids;
	lower_nproc(&rewrite->config.process, pids);
	limit->value = (int64_t)gvisor_host_tasks(pids);
	changed(rewrite, "pids",
		"set RLIMIT_NPROC to %" PRIu64 ", and let gVisor have %" PRId64 " tasks on the host", pids,
		limit->value);
}

static bool opens_network(const struct settings *of)
{
	return of->network == NETWORK_ENGINE || settings_reachable_hosts(of).count > 0 ||
	       of->inbound.count > 0;
}

static void choose_network_stack(struct rewrite *rewrite)
{
	bool is_shared = rewrite->facts->namespaces[NAMESPACE_NETWORK].peer_has_private_network;

	rewrite->policy.wall_uses_host_network = is_shared || opens_network(rewrite->settings);
	if (rewrite->policy.wall_uses_host_network)
		note(rewrite, "network",
		     "gVisor passes sockets on to the host's kernel, in the container's network namespace");
}

/* Engines set these two for every container, and gVisor's own stack is as open as they make the host's. */
static void judge_sysctls(struct rewrite *rewrite)
{
	oci_strings usual = STRINGS("net.ipv4.ip_unprivileged_port_start", "net.ipv4.ping_group_range");

	FOR_EACH (sysctl, rewrite->config.linux_.sysctl)
		if (!strings_contain(usual, sysctl->key) &&
		    !(rewrite->policy.wall_uses_host_network && text_after(sysctl->key, "net.")))
			refuse(rewrite, "isolation",
			       "the sysctl %.100s under gVisor, whose kernel would not have it; drop "
			       "it, " ELSEWHERE,
			       sysctl->key);
}

static void judge_hidden_paths(struct rewrite *rewrite)
{
	FOR_EACH (path, rewrite->settings->hide)
		if (path_within(*path, "/proc") || path_within(*path, "/sys") ||
		    (path_within(*path, "/dev") && !path_within(*path, "/dev/shm")))
			refuse(rewrite, "hide",
			       "to hide %.200s under gVisor, which makes that file itself; take it out of "
			       "\"hide\"",
			       *path);
}

static void judge_process(struct rewrite *rewrite)
{
	const struct oci_process *process = &rewrite->config.process;

	if (process->user.uid != 0 && process->capabilities.ambient.count > 0)
		refuse(rewrite, "capabilities",
		       "capabilities for a user other than root under gVisor, which has no ambient set; set "
		       "\"capabilities\" to \"none\", or run as root");
	own_kernel_judge_process(rewrite, UNDER);
}

static void rewrite_gvisor(struct rewrite *rewrite)
{
	own_kernel_judge_config(rewrite, UNDER);
	move_pids_limit(rewrite);
	if (strings_contain(rewrite->settings->capabilities, "CAP_NET_RAW"))
		refuse(rewrite, "capabilities",
		       "CAP_NET_RAW under gVisor, which runs without raw sockets; take it out of "
		       "\"capabilities\", " ELSEWHERE);
	choose_network_stack(rewrite);
	note(rewrite, "isolation",
	     "an empty tmpfs at /dev/shm becomes gVisor's own, which nothing else shares");
	judge_sysctls(rewrite);
	judge_hidden_paths(rewrite);
	own_kernel_refuse_action(rewrite, "SCMP_ACT_LOG", UNDER, "which lacks that action");
	own_kernel_refuse_action(rewrite, "SCMP_ACT_NOTIFY", UNDER, "which lacks that action");
	judge_process(rewrite);
}

static void rewrite_exec(struct rewrite *rewrite, const struct policy *policy)
{
	if (policy->wall_pids)
		lower_nproc(&rewrite->config.process, policy->wall_pids);
	judge_process(rewrite);
}

static void rewrite_update(struct rewrite *rewrite, const struct policy *policy)
{
	own_kernel_judge_pids_update(rewrite, policy, UNDER);
}

const struct wall wall_gvisor = {
	.name = "gvisor",
	.summary = "gVisor's kernel answers the system calls",
	.engines = engines,
	.settings = settings,
	.rewrite = rewrite_gvisor,
	.rewrite_exec = rewrite_exec,
	.rewrite_update = rewrite_update,
};
