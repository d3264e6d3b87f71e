#include "policy/isolation/own_kernel.h"

#include <fnmatch.h>
#include <sys/param.h>

/* A pod's first container only holds its namespaces, so it does not matter which stack that one uses. */
static bool is_in_pod(const struct rewrite *rewrite)
{
	return pairs_get(rewrite->config.annotations, "io.kubernetes.cri.sandbox-id") ||
	       pairs_get(rewrite->config.annotations, "io.kubernetes.cri-o.SandboxID") ||
	       pairs_get(rewrite->config.annotations, "io.podman.annotations.infra.name");
}

void own_kernel_judge_peer(struct rewrite *rewrite)
{
	const struct namespace_facts *network = &rewrite->facts->namespaces[NAMESPACE_NETWORK];

	if (network->peer_is_microvm)
		refuse(rewrite, "isolation",
		       "the network of container %s, whose localhost is inside its microVM; run each by "
		       "itself, or "
		       "both under another \"isolation\"",
		       network->peer_id);
	else if (network->peer_keeps_own_stack && !is_in_pod(rewrite))
		refuse(rewrite, "inbound",
		       "the network of container %s, whose loopback is inside its gVisor; give that "
		       "container's profile a port in \"inbound\"",
		       network->peer_id);
}

/* What an engine gives every container. Each forbids the mounts with which a wall's engine builds its
 * sandbox. */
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

void own_kernel_judge_process(struct rewrite *rewrite, const char *under)
{
	const struct oci_process *process = &rewrite->config.process;

	if (rewrite->facts->caller.before_start)
		refuse(rewrite, "isolation", "a process before `start` under %s; start the container first",
		       under);
	if (!is_default_apparmor_profile(process->apparmor_profile))
		refuse(rewrite, "isolation",
		       "the AppArmor profile %.100s under %s, whose kernel would not have it; drop "
		       "it, " ELSEWHERE,
		       process->apparmor_profile, under);
	else if (!text_empty(process->apparmor_profile))
		note(rewrite, "isolation", "the engine's AppArmor profile is not applied under %s", under);
	if (!text_empty(process->selinux_label))
		refuse(rewrite, "isolation",
		       "an SELinux label under %s, whose kernel has no SELinux; add --security-opt "
		       "label=disable, " ELSEWHERE,
		       under);
}

static void judge_namespaces(struct rewrite *rewrite, const char *under)
{
	const struct oci_namespace *pid = config_namespace(&rewrite->config, NAMESPACE_PID),
				   *ipc = config_namespace(&rewrite->config, NAMESPACE_IPC);

	if (pid && !text_empty(pid->path))
		refuse(rewrite, "isolation",
		       "a shared pid namespace under %s, where each container has its own kernel; drop "
		       "it, " ELSEWHERE,
		       under);
	if (ipc && !text_empty(ipc->path))
		note(rewrite, "isolation",
		     "System V IPC and message queues are not shared, as each container has its own kernel");
	if (rewrite->config.linux_.time_offsets.count > 0)
		refuse(rewrite, "isolation",
		       "timeOffsets under %s, which has its own clocks; drop them, " ELSEWHERE, under);
}

void own_kernel_judge_config(struct rewrite *rewrite, const char *under)
{
	if (rewrite->config.hooks.start_container.count > 0)
		refuse(rewrite, "isolation",
		       "a startContainer hook under %s: the image's program would run on the host's kernel; "
		       "drop it, " ELSEWHERE,
		       under);
	if (rewrite->config.linux_.personality.set)
		refuse(rewrite, "isolation",
		       "a personality under %s, which does not pass it on; drop it, " ELSEWHERE, under);
	judge_namespaces(rewrite, under);
}

void own_kernel_refuse_action(struct rewrite *rewrite, const char *action, const char *under, const char *why)
{
	const struct oci_seccomp *filter = &rewrite->config.linux_.seccomp;
	bool is_used = text_equal(filter->default_action, action);

	FOR_EACH (rule, filter->syscalls)
		is_used |= text_equal(rule->action, action);
	if (is_used)
		refuse(rewrite, "isolation", "%s under %s, %s; drop it, " ELSEWHERE, action, under, why);
}

/* An engine sends every limit with each update. */
void own_kernel_judge_pids_update(struct rewrite *rewrite, const struct policy *policy, const char *under)
{
	struct oci_pids *pids = &rewrite->config.linux_.resources.pids;

	if (pids->limit.set && pids->limit.value != 0 &&
	    (uint64_t)MAX(pids->limit.value, 0) != policy->wall_pids)
		refuse(rewrite, "isolation",
		       "a new pids limit under %s, which takes it only at the start; make a new container",
		       under);
	*pids = (struct oci_pids){ 0 };
}
