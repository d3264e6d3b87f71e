/* The settings that the monitor carries out. */
#include "policy/profile/quantity.h"
#include "policy/profile/rewrite.h"

/*
 * A pod's author can set the annotation that gives the container's type. They cannot set the sandbox id to
 * the container's own, which only the engine knows beforehand.
 */
bool is_pause_container(const struct rewrite *rewrite)
{
	static const struct {
		const char *type, *pod;
	} keys[] = {
		{ "io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id" },
		{ "io.kubernetes.cri-o.ContainerType", "io.kubernetes.cri-o.SandboxID" },
	};

	FOR_EACH_IN_ARRAY (key, keys) {
		const char *pod = pairs_get(rewrite->config.annotations, key->pod);

		if (text_equal(pairs_get(rewrite->config.annotations, key->type), "sandbox") && pod &&
		    text_equal(pod, rewrite->facts->id ?: pod))
			return true;
	}
	return false;
}

static bool has_cgroup(const struct facts *facts)
{
	return facts->limits_pids || facts->limits_memory || facts->limits_cpu;
}

static void set_clocks(struct rewrite *rewrite)
{
	const struct settings *settings = rewrite->settings;
	struct monitor_policy *monitor = &rewrite->policy.monitor;
	const char *whose = rewrite->policy.box.directory ? "each command's" : "its";

	if (settings->timeout == NO_LIMIT && settings->cpu_time == NO_LIMIT)
		return;
	if (is_pause_container(rewrite)) {
		note(rewrite, "timeout", "a pod's pause container has no time limit");
		return;
	}
	monitor->timeout_ms = settings->timeout;
	monitor->cpu_time_ms = settings->cpu_time;
	if (settings->timeout != NO_LIMIT)
		changed(rewrite, "timeout", "limited %s life to %s", whose, duration_text(settings->timeout));
	if (settings->cpu_time != NO_LIMIT && has_cgroup(rewrite->facts))
		changed(rewrite, "cpu-time", "limited %s CPU time to %s", whose,
			duration_text(settings->cpu_time));
	else if (settings->cpu_time != NO_LIMIT)
		refuse_unenforced(rewrite, "cpu-time", "there is no cgroup to count it");
}

static void watch_box(struct rewrite *rewrite)
{
	struct monitor_policy *monitor = &rewrite->policy.monitor;

	monitor->idle_ms = rewrite->facts->caller.layout->idle_ms;
	monitor->disk = rewrite->settings->disk;
	if (monitor->disk != NO_LIMIT)
		note(rewrite, "disk",
		     "the box's files are watched, not capped: a command that goes on writing past %s is "
		     "killed "
		     "soon after",
		     size_text(monitor->disk));
}

void rewrite_monitor(struct rewrite *rewrite)
{
	struct monitor_policy *monitor = &rewrite->policy.monitor;

	set_clocks(rewrite);
	if (rewrite->policy.box.directory)
		watch_box(rewrite);
	rewrite_gateway(rewrite);
	monitor->audit = rewrite->settings->audit;
	monitor->drops_setuid = rewrite->policy.syscalls.drops_setuid;
	monitor->reports = monitor->audit || rewrite->policy.sandbox || monitor->drops_setuid;
	monitor->deaf =
		monitor->reports && rewrite->policy.syscalls.enforced && rewrite->facts->inherits_listener;
	if (monitor->deaf)
		note(rewrite, "seccomp", "%s", MONITOR_DEAF_TEXT);
	else if (monitor->drops_setuid)
		changed(rewrite, "seccomp",
			"lets a chmod that asks for the setuid bit succeed without that bit");
}
