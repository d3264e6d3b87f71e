/* Which of the profile's limits the caller's cgroups can enforce. */
#include "base/text.h"
#include "host/host.h"
#include "host/inspect.h"
#include "tools/doctor/doctor.h"

static const char *how_to_get_controllers(const struct examination *examination,
					  const struct cgroup_abilities *abilities)
{
	if (examination->cgroup_choice == CGROUP_CHOOSE_DISABLED)
		return "leave out --cgroup-manager=disabled";
	if (!host_rootless())
		return "mount the controller under /sys/fs/cgroup, and take cgroup_disable= off the kernel's "
		       "command line";
	if (!abilities->unified || !host_runs_systemd())
		return "run as root, or on a host with systemd and cgroup v2 "
		       "(systemd.unified_cgroup_hierarchy=1)";
	return "as root, put \"[Service]\" and \"Delegate=cpu memory pids\" in "
	       "/etc/systemd/system/user@.service.d/delegate.conf; then log in again";
}

static void report_limit(struct examination *examination, const char *key, bool able, enum verdict otherwise,
			 const char *consequence, const char *remedy)
{
	if (able)
		finding_add(examination, key, VERDICT_OK, "the cgroup can limit it", NULL);
	else if (otherwise == VERDICT_FAILURE)
		finding_add(examination, key, otherwise,
			    "no cgroup can limit it, so the profile refuses to run",
			    text_format("%s; or set \"%s\" to \"none\"", remedy, key));
	else
		finding_add(examination, key, otherwise, text_format("no cgroup can limit it%s", consequence),
			    remedy);
}

static void examine_limits(struct examination *examination, const struct cgroup_abilities *abilities)
{
	const struct settings *settings = &examination->profile.settings;
	const char *remedy = how_to_get_controllers(examination, abilities);
	bool rlimit_binds = !host_root_is_real() || settings->user.uid != 0;
	enum verdict without_memory =
		settings->memory && settings->limits == LIMITS_CEILING ? VERDICT_FAILURE : VERDICT_WARNING;

	report_limit(examination, "pids", abilities->pids,
		     settings->pids && !rlimit_binds ? VERDICT_FAILURE : VERDICT_WARNING,
		     settings->pids ? ", so RLIMIT_NPROC stands in" : "", remedy);
	report_limit(examination, "memory", abilities->memory, without_memory,
		     ", so containers run without a memory limit", remedy);
	if (abilities->memory && !abilities->swap && host_has_swap())
		finding_add(examination, "swap", without_memory, "the cgroup does not count swap",
			    "boot with swapaccount=1, or turn swap off");
	report_limit(examination, "cpus", abilities->cpu, settings->cpus ? VERDICT_FAILURE : VERDICT_WARNING,
		     ", so a profile that sets it will refuse to run", remedy);
}

void examine_cgroups(struct examination *examination)
{
	struct cgroup_abilities abilities = { 0 };
	struct cgroup cgroup;
	struct error err;

	if (cgroup_locate((struct cgroup_request){ .choice = examination->cgroup_choice, .id = "doctor" },
			  &cgroup, &abilities, &err) < 0) {
		finding_add(examination, "cgroups", VERDICT_FAILURE, err.message,
			    how_to_get_controllers(examination, &abilities));
		return;
	}
	if (cgroup.manager == CGROUP_DISABLED)
		finding_add(examination, "cgroups", VERDICT_WARNING,
			    examination->cgroup_choice == CGROUP_CHOOSE_DISABLED
				    ? "disabled"
				    : "none is delegated to this user",
			    how_to_get_controllers(examination, &abilities));
	else
		finding_add(examination, "cgroups", VERDICT_OK,
			    text_format("%s, managed by %s", abilities.unified ? "v2" : "v1",
					cgroup.manager == CGROUP_FS ? "cgroupfs"
					: cgroup.user_manager       ? "the user's systemd"
								    : "systemd"),
			    NULL);
	examine_limits(examination, &abilities);
}
