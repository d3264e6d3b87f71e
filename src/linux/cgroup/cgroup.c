/* Creates, enters, updates and destroys a container's cgroup, under cgroupfs or systemd. */
#include "linux/cgroup/cgroup.h"

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "linux/cgroup/bus.h"
#include "linux/cgroup/controllers.h"
#include "linux/cgroup/device_rules.h"
#include "linux/cgroup/directory.h"
#include "linux/cgroup/hierarchy.h"
#include "linux/cgroup/limits.h"
#include "linux/cgroup/processes.h"
#include "linux/cgroup/scope.h"
#include "sys/file.h"

#define DESTROY_TIMEOUT_MS 30000

int cgroup_prepare(const struct cgroup *cgroup, int *clone_fd, struct error *err)
{
	const struct cgroup_directory *directory = cgroup_v2_directory(cgroup);

	*clone_fd = -1;
	if (cgroup->manager != CGROUP_FS || !directory)
		return 0;
	TRY(directory_claim(cgroup, directory, clone_fd, err));
	if (cgroup_unified_directory(cgroup))
		controllers_enable(directory);
	return 0;
}

static int make_v1_directories(const struct cgroup *cgroup, struct error *err)
{
	/*
	 * Without a v2 directory for CLONE_INTO_CGROUP, the cgroup stays empty until the child moves itself
	 * in. So the first directory stays locked after we return, to keep another container from taking it.
	 */
	static int first_lock = -1;

	FOR_EACH (directory, cgroup->directories) {
		_cleanup_close_ int lock = -1;

		if (directory_is_v2(directory))
			continue;
		TRY(directory_claim(cgroup, directory, &lock, err));
		if (directory_has(directory, "cpuset"))
			TRY(cpuset_inherit(directory, err));
		if (directory == cgroup->directories.items) {
			fd_close(&first_lock);
			first_lock = fd_take(&lock);
		}
	}
	return 0;
}

int cgroup_create(struct cgroup *cgroup, const struct oci_config *config, pid_t pid, struct error *err)
{
	struct device_policy devices;
	cgroup_settings settings;

	TRY(limits_translate(cgroup, &config->linux_.resources, &settings, err));
	TRY(device_policy_make(&config->linux_.resources, &devices, err));
	if (cgroup->manager == CGROUP_SYSTEMD) {
		TRY(scope_start(cgroup, config, settings, &devices, pid, err));
		/* systemd never enables the hugetlb, rdma and misc controllers. */
		controllers_enable(cgroup_v2_directory(cgroup));
	} else {
		TRY(make_v1_directories(cgroup, err));
	}
	limits_choose_files(cgroup, settings);
	/* Write the files under systemd too: it knows only some, and does not report a failed write. */
	TRY(limits_write(cgroup, settings, err));
	return cgroup->manager == CGROUP_DISABLED ? 0 : device_policy_enforce(cgroup, &devices, err);
}

/*
 * Writing 0 to `tasks` moves the calling thread at once. A write to cgroup.procs takes a global lock, and
 * waits for an RCU grace period.
 */
int cgroup_enter(const struct cgroup *cgroup, struct error *err)
{
	FOR_EACH (directory, cgroup->directories) {
		int result = directory_is_v2(directory) ? 0 : control_write(directory->path, "tasks", "0");

		if (result < 0)
			return fail_code(err, result, "error adding pid of the new process to cgroups: %s",
					 directory->path);
	}
	return 0;
}

int cgroup_update(const struct cgroup *cgroup, const struct oci_resources *resources, struct error *err)
{
	cgroup_settings settings;

	TRY(limits_translate(cgroup, resources, &settings, err));
	TRY(limits_check_usage(cgroup, &resources->memory, err));
	limits_choose_files(cgroup, settings);
	if (cgroup->manager == CGROUP_SYSTEMD)
		TRY(scope_update(cgroup, settings, err));
	return limits_write(cgroup, settings, err);
}

static int empty_and_remove(const struct cgroup *cgroup, const struct cgroup_directory *directory, int fd,
			    struct error *err)
{
	int64_t deadline = monotonic_ms() + DESTROY_TIMEOUT_MS;
	int result;

	while ((result = directory_remove(directory, fd)) == -EBUSY && monotonic_ms() < deadline) {
		_cleanup_close_ int current = -1;

		TRY(processes_kill_and_wait(cgroup, directory, fd, deadline, err));
		/* Once the cgroup is empty another container may take its path, so check the tag again. */
		if (directory_open(cgroup, directory, &current, err) != DIRECTORY_OURS)
			return 0;
	}
	if (result == -EBUSY)
		return fail(err, EBUSY,
			    "processes in %s outlast SIGKILL: delete the container again once they end",
			    directory->path);
	return result < 0 ? fail_code(err, result, "cannot remove the cgroup %s", directory->path) : 0;
}

static int destroy_directories(const struct cgroup *cgroup, struct error *err)
{
	bool contested = false;
	struct error later;
	int result = 0;

	/* If one directory cannot be removed, still remove the others, and report the first error. */
	FOR_EACH (directory, cgroup->directories) {
		struct error *report = result < 0 ? &later : err;
		_cleanup_close_ int fd = -1;
		int outcome = directory_open(cgroup, directory, &fd, report);

		contested |= outcome == DIRECTORY_ANOTHERS;
		/*
		 * An untagged directory may be ours, if `create` was killed between mkdir and tagging it.
		 * Trying is safe, because rmdir fails on a cgroup that is in use.
		 */
		if (outcome == DIRECTORY_UNTAGGED && !contested && cgroup->manager == CGROUP_FS)
			rmdir(directory->path);
		if (outcome == DIRECTORY_OURS)
			outcome = empty_and_remove(cgroup, directory, fd, report);
		if (outcome < 0 && result == 0)
			result = outcome;
		if (outcome == -EBUSY)
			break; /* the same processes are in the other directories */
		directory_remove_parents(directory);
	}
	return result;
}

int cgroup_destroy(const struct cgroup *cgroup, struct error *err)
{
	if (cgroup->manager == CGROUP_SYSTEMD)
		TRY(scope_stop(cgroup, err));
	return destroy_directories(cgroup, err);
}

void cgroup_prepare_destroy(const struct cgroup *cgroup)
{
	struct error err;

	if (cgroup->manager == CGROUP_SYSTEMD && bus_load_library(&err) < 0)
		log_debug("%s", err.message);
}
