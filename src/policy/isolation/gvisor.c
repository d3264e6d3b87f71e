/* gVisor: a kernel in user space. It runs inside the container, and is shown the container's own mounts. */
#include "policy/isolation/gvisor.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <sys/param.h>

#include "policy/isolation/walls.h"
#include "policy/profile/rewrite.h"

#define ELSEWHERE "or choose another \"isolation\""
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

/* A pod's first container only holds its namespaces, so it does not matter which stack that one uses. */
static bool is_in_pod(const struct rewrite *rewrite)
{
	return pairs_get(rewrite->config.annotations, "io.kubernetes.cri.sandbox-id") ||
	       pairs_get(rewrite->config.annotations, "io.kubernetes.cri-o.SandboxID") ||
	       pairs_get(rewrite->config.annotations, "io.podman.annotations.infra.name");
}

static void choose_network_stack(struct rewrite *rewrite)
{
	bool is_shared = rewrite->facts->namespaces[NAMESPACE_NETWORK].peer_has_private_network;

	rewrite->policy.wall_uses_host_network = is_shared || opens_network(rewrite->settings);
	if (rewrite->policy.wall_uses_host_network)
		note(rewrite, "network",
		     "gVisor passes sockets on to the host's kernel, in the container's network namespace");
}

void judge_gvisor_peer(struct rewrite *rewrite)
{
	const struct namespace_facts *network = &rewrite->facts->namespaces[NAMESPACE_NETWORK];

	if (network->peer_keeps_own_stack && !is_in_pod(rewrite))
		refuse(rewrite, "inbound",
		       "the network of container %s, whose loopback is inside its gVisor; give that "
		       "container's "
		       "profile a port in \"inbound\"",
		       network->peer_id);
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

static void judge_namespaces(struct rewrite *rewrite)
{
	const struct oci_namespace *pid = config_namespace(&rewrite->config, NAMESPACE_PID),
				   *ipc = config_namespace(&rewrite->config, NAMESPACE_IPC);

	if (pid && !text_empty(pid->path))
		refuse(rewrite, "isolation",
		       "a shared pid namespace under gVisor, where each container has its own kernel; drop "
		       "it, " ELSEWHERE);
	if (ipc && !text_empty(ipc->path))
		note(rewrite, "isolation",
		     "System V IPC and message queues are not shared, as each container has its own gVisor");
	if (rewrite->config.linux_.time_offsets.count > 0)
		refuse(rewrite, "isolation",
		       "timeOffsets under gVisor, which has its own clocks; drop them, " ELSEWHERE);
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

static void judge_engine_filter(struct rewrite *rewrite)
{
	static const char *const lacking[] = { "SCMP_ACT_LOG", "SCMP_ACT_NOTIFY" };
	const struct oci_seccomp *filter = &rewrite->config.linux_.seccomp;

	FOR_EACH_IN_ARRAY (action, lacking) {
		bool is_used = text_equal(filter->default_action, *action);

		FOR_EACH (rule, filter->syscalls)
			is_used |= text_equal(rule->action, *action);
		if (is_used)
			refuse(rewrite, "isolation",
			       "%s under gVisor, which lacks that action; drop it, " ELSEWHERE, *action);
	}
}

/* What an engine gives every container. Each forbids the mounts with which runsc builds its sandbox. */
static bool is_default_apparmor_profile(const char *name)
{
	static const char *const patterns[] = { "",
						"unconfined",
						"docker-default",
						"containers-default-*",
						"cri-containerd.apparmor.d",
						"crio-default*" };

	FOR_EACH_IN_ARRAY (pattern, patterns)
		if (fnmatch(*pattern, name ?: "", 0) == 0)
			return true;
	return false;
}

static void judge_process(struct rewrite *rewrite)
{
	const struct oci_process *process = &rewrite->config.process;

	if (process->user.uid != 0 && process->capabilities.ambient.count > 0)
		refuse(rewrite, "capabilities",
		       "capabilities for a user other than root under gVisor, which has no ambient set; set "
		       "\"capabilities\" to \"none\", or run as root");
	if (!is_default_apparmor_profile(process->apparmor_profile))
		refuse(rewrite, "isolation",
		       "the AppArmor profile %.100s under gVisor, whose kernel has no AppArmor; drop "
		       "it, " ELSEWHERE,
		       process->apparmor_profile);
	else if (!text_empty(process->apparmor_profile))
		note(rewrite, "isolation",
		     "the engine's AppArmor profile is not applied, as gVisor has no AppArmor");
	if (!text_empty(process->selinux_label))
		refuse(rewrite, "isolation",
		       "an SELinux label under gVisor, whose kernel has no SELinux; add --security-opt "
		       "label=disable, " ELSEWHERE);
}

static void rewrite_gvisor(struct rewrite *rewrite)
{
	if (rewrite->config.hooks.start_container.count > 0)
		refuse(rewrite, "isolation",
		       "a startContainer hook under gVisor: the image's program would run on the host's "
		       "kernel; "
		       "drop it, " ELSEWHERE);
	if (rewrite->config.linux_.personality.set)
		refuse(rewrite, "isolation",
		       "a personality under gVisor, which has none; drop it, " ELSEWHERE);
	move_pids_limit(rewrite);
	choose_network_stack(rewrite);
	judge_sysctls(rewrite);
	judge_namespaces(rewrite);
	judge_hidden_paths(rewrite);
	judge_engine_filter(rewrite);
	judge_process(rewrite);
}

static void rewrite_exec(struct rewrite *rewrite, const struct policy *policy)
{
	if (rewrite->facts->caller.before_start)
		refuse(rewrite, "isolation",
		       "a process before `start` under gVisor; start the container first");
	if (policy->wall_pids)
		lower_nproc(&rewrite->config.process, policy->wall_pids);
	judge_process(rewrite);
}

/* An engine sends every limit with each update. */
static void rewrite_update(struct rewrite *rewrite, const struct policy *policy)
{
	struct oci_pids *pids = &rewrite->config.linux_.resources.pids;

	if (pids->limit.set && pids->limit.value != 0 &&
	    (uint64_t)MAX(pids->limit.value, 0) != policy->wall_pids)
		refuse(rewrite, "isolation",
		       "a new pids limit under gVisor, which takes it only at the start; make a new "
		       "container");
	*pids = (struct oci_pids){ 0 };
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
