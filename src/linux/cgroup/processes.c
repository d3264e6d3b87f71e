/* Listing, signalling and freezing. */
#include "linux/cgroup/processes.h"

#include <poll.h>
#include <signal.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/cgroup/cgroup.h"
#include "linux/cgroup/directory.h"
#include "linux/cgroup/hierarchy.h"
#include "sys/file.h"
#include "sys/syscalls.h"

#define FREEZE_TIMEOUT_MS 10000
#define FREEZE_BEFORE_KILL_MS 100
#define PIDFD_BATCH 256

static int time_left(int64_t deadline_ms)
{
	int64_t left = deadline_ms - monotonic_ms();

	return left > 0 ? (int)left : 0;
}

/* v1 announces neither a finished freeze nor an emptied cgroup. */
static void pause_briefly(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 200000 }, NULL);
}

static int await_event(int fd, const char *key, uint64_t value, int64_t deadline_ms)
{
	_cleanup_close_ int events = openat(fd, "cgroup.events", O_RDONLY | O_CLOEXEC);

	if (events < 0)
		return negative_errno();
	for (;;) {
		char text[256] = "";

		if (pread(events, text, sizeof(text) - 1, 0) < 0)
			return negative_errno();
		if (control_number(text, key).value == value)
			return 0;
		if (time_left(deadline_ms) == 0)
			return -ETIMEDOUT;
		/* Look again anyway: the kernel delays frequent notifications, and drops them with the
		 * cgroup. */
		TRY(fd_wait(events, POLLPRI, 100));
	}
}

static const struct cgroup_directory *freezer_of(const struct cgroup *cgroup)
{
	return cgroup_v1_directory(cgroup, "freezer") ?: cgroup_v2_directory(cgroup);
}

static int thaw(const struct cgroup_directory *freezer, int fd)
{
	return directory_is_v2(freezer) ? file_write(fd, "cgroup.freeze", "0")
					: file_write(fd, "freezer.state", "THAWED");
}

static int freeze(const struct cgroup_directory *freezer, int fd, int64_t deadline_ms)
{
	if (directory_is_v2(freezer)) {
		TRY(file_write(fd, "cgroup.freeze", "1"));
		return await_event(fd, "frozen", 1, deadline_ms);
	}
	for (unsigned attempt = 1; time_left(deadline_ms) > 0; attempt++) {
		char *state;

		/* A process that waits for a frozen one holds the freeze up until both have run again. */
		if (attempt % 500 == 0) {
			TRY(thaw(freezer, fd));
			pause_briefly();
		}
		TRY(file_write(fd, "freezer.state", "FROZEN"));
		TRY(file_read(fd, "freezer.state", KIB, &state, NULL));
		if (text_after(state, "FROZEN"))
			return 0;
		pause_briefly();
	}
	return -ETIMEDOUT;
}

int cgroup_freeze(const struct cgroup *cgroup, bool frozen, struct error *err)
{
	const struct cgroup_directory *freezer = freezer_of(cgroup);
	_cleanup_close_ int fd = -1;

	if (!freezer)
		return fail(err, ENOTSUP, "cannot pause or resume a container that has no freezer cgroup");
	TRY(directory_open(cgroup, freezer, &fd, err));

	int result = -ENOENT;

	if (fd >= 0)
		result = frozen ? freeze(freezer, fd, monotonic_ms() + FREEZE_TIMEOUT_MS) : thaw(freezer, fd);
	/* On v2 a frozen process can be killed, and systemd then removes the cgroup. */
	if (cgroup_is_gone(result))
		return frozen ? fail(err, ESRCH, "container not running") : 0;
	if (result < 0 && frozen && thaw(freezer, fd) < 0)
		return fail_code(err, result, "cannot freeze %s, nor thaw it again", freezer->path);
	if (result < 0)
		return fail_code(err, result, "cannot %s %s", frozen ? "freeze" : "thaw", freezer->path);
	return 0;
}

bool cgroup_is_frozen(const struct cgroup *cgroup)
{
	const struct cgroup_directory *freezer = freezer_of(cgroup);

	if (!freezer)
		return false;
	if (directory_is_v2(freezer))
		return text_equal(control_read(freezer->path, "cgroup.freeze"), "1");
	return text_after(control_read(freezer->path, "freezer.state"), "F"); /* FROZEN or FREEZING */
}

struct batch {
	int pidfds[PIDFD_BATCH];
	size_t count;
};

static void batch_close(struct batch *batch)
{
	while (batch->count > 0)
		fd_close(&batch->pidfds[--batch->count]);
}

/* A pid that is still listed after its pidfd was opened was not reused by an outsider in between. */
static int signal_batch(int fd, const uint32_t *pids, size_t count, int signal)
{
	_cleanup_(batch_close) struct batch batch = { .count = 0 };
	oci_ids listed;

	while (batch.count < count) {
		int pidfd = sys_pidfd_open(pids[batch.count]);

		if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
			return negative_errno();
		batch.pidfds[batch.count++] = pidfd;
	}
	TRY(subtree_pids(fd, &listed));
	for (size_t i = 0; i < count; i++)
		if (batch.pidfds[i] >= 0 && pids_contain(listed, pids[i]) &&
		    sys_pidfd_signal(batch.pidfds[i], signal) < 0 && errno != ESRCH)
			return negative_errno();
	return 0;
}

static int signal_each(int fd, int signal)
{
	oci_ids pids;
	int result = subtree_pids(fd, &pids);

	for (size_t done = 0; result == 0 && done < pids.count; done += PIDFD_BATCH) {
		struct arena_block *mark = arena_mark();
		size_t left = pids.count - done;

		result = signal_batch(fd, pids.items + done, left < PIDFD_BATCH ? left : PIDFD_BATCH, signal);
		arena_release(mark);
	}
	return result;
}

static int thaw_v1(int parent, const char *name, int fd, void *context)
{
	(void)parent, (void)name, (void)context;
	return file_write(fd, "freezer.state", "THAWED");
}

/* On v1, freezing stops forks from outrunning the list, and a frozen process dies only once it is thawed. */
static int kill_all(const struct cgroup *cgroup, const struct cgroup_directory *directory, int fd,
		    struct error *err)
{
	const struct cgroup_directory *freezer = freezer_of(cgroup);
	_cleanup_close_ int freezer_fd = -1;
	bool ours = freezer && directory_open(cgroup, freezer, &freezer_fd, err) == DIRECTORY_OURS;
	int result = directory_is_v2(directory) ? file_write(fd, "cgroup.kill", "1") : -ENOTSUP;

	if (result < 0) {
		/* Killing goes ahead whether or not the freeze was complete. */
		if (ours)
			freeze(freezer, freezer_fd, monotonic_ms() + FREEZE_BEFORE_KILL_MS);
		result = signal_each(fd, SIGKILL);
	}
	if (ours) {
		int thawed = directory_is_v2(freezer) ? thaw(freezer, freezer_fd)
						      : subtree_walk(freezer_fd, thaw_v1, NULL);

		if (result == 0 && !cgroup_is_gone(thawed))
			result = thawed;
	}
	return result < 0 ? fail_code(err, result, "cannot kill the processes in %s", directory->path) : 0;
}

int processes_kill_and_wait(const struct cgroup *cgroup, const struct cgroup_directory *directory, int fd,
			    int64_t deadline_ms, struct error *err)
{
	oci_ids pids;

	TRY(kill_all(cgroup, directory, fd, err));
	if (directory_is_v2(directory) && await_event(fd, "populated", 0, deadline_ms) == 0)
		return 0;

	/* The caller comes back for the others, which were killed at the same time. */
	_cleanup_close_ int last = subtree_pids(fd, &pids) == 0 && pids.count > 0
					   ? sys_pidfd_open(pids.items[pids.count - 1])
					   : -1;

	if (last < 0 || fd_wait(last, POLLIN, 100) < 0)
		pause_briefly();
	return 0;
}

/* `fd` stays -1 if the directory is no longer ours. */
static int open_ours(const struct cgroup *cgroup, const struct cgroup_directory *directory, int *fd,
		     struct error *err)
{
	if (cgroup->directories.count == 0)
		return fail(err, ENOTSUP, "cannot find the processes of a container that has no cgroup");

	int ownership = directory_open(cgroup, directory, fd, err);

	if (ownership != DIRECTORY_OURS)
		fd_close(fd);
	return ownership < 0 ? ownership : 0;
}

int cgroup_list_pids(const struct cgroup *cgroup, oci_ids *pids, struct error *err)
{
	_cleanup_close_ int fd = -1;

	/* Every directory holds every process, so the first serves. */
	TRY(open_ours(cgroup, cgroup->directories.items, &fd, err));
	*pids = (oci_ids){ 0 };

	int result = fd < 0 ? 0 : subtree_pids(fd, pids);

	return result < 0 ? fail_code(err, result, "cannot list the container's processes") : 0;
}

int cgroup_signal(const struct cgroup *cgroup, int signal, struct error *err)
{
	/* Only v2 has cgroup.kill, which works even where a security module denies our signals. */
	const struct cgroup_directory *directory = cgroup_v2_directory(cgroup) ?: cgroup->directories.items;
	_cleanup_close_ int fd = -1;

	TRY(open_ours(cgroup, directory, &fd, err));
	if (fd < 0)
		return 0;
	if (signal == SIGKILL)
		return kill_all(cgroup, directory, fd, err);

	int result = signal_each(fd, signal);

	return result < 0 ? fail_code(err, result, "cannot signal the container's processes") : 0;
}
