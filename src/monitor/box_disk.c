/*
 * Watches what a box holds on disk. Adding up its files is slow, so a child does it, and only when the
 * filesystem's free space says that the limit may have been passed.
 */
#include "monitor/box.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "base/text.h"
#include "sys/tree.h"

/* Others may free space as fast as the box takes it, so it is also measured this often. */
#define LONGEST_INTERVAL_US 30000000
/* Deleting, and a command's own temporary files, may add this much. */
#define TOLERATED_GROWTH (64 * KIB)
/* Times in a row that it has grown past the limit with no writer to be found. */
#define MOST_MISSES 4
/* Behind a wall, init may lie. So there is a bound on the writers that it names before the next command. */
#define MOST_WRITERS 32

static struct task child = { .pidfd = -1 };
static struct disk_use {
	uint64_t bytes;
	int result;
} * shared; /* with the child */

static uint64_t used, last_free;
/* What the filesystem has lost, to anyone, since the latest measuring began; and before that, since the last.
 */
static uint64_t lost, lost_before;
static bool has_changed;
static int64_t started_us, ended_us;
static bool is_known, has_just_killed;
static int64_t writer_deadline_us; /* 0 unless init has been asked for one */
static int misses, writers;

static void stop_box(void)
{
	account_command_limit(0, "disk");
	monitor_raise(EVENT_STOP);
}

static uint64_t free_space(void)
{
	struct statfs space;

	return fstatfs(monitor.fds[MONITOR_FD_BOX], &space) == 0 ? space.f_bfree * (uint64_t)space.f_bsize
								 : 0;
}

_Noreturn static void measure(void)
{
	int box = monitor.fds[MONITOR_FD_BOX];
	char *reserved;

	/* There an ordinary user can read the files of the box's other ids, and those that it has shut. */
	if (geteuid() != 0)
		setns(monitor.fds[MONITOR_FD_INIT], CLONE_NEWUSER);

	_cleanup_close_ int directory = openat(box, "..", O_PATH | O_CLOEXEC);

	if (fds_close_except(STDERR_FILENO + 1, &directory, 1) == 0) {
		if (file_read(directory, BOX_RESERVED, KIB, &reserved, NULL) == 0)
			(void)!parse_uint(reserved, INT64_MAX, &shared->bytes);
		shared->result = tree_measure(directory, BOX_FILES, &shared->bytes);
	}
	_exit(0);
}

static void start_measuring(void)
{
	struct error ignored;

	if (!shared) {
		void *page = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
				  -1, 0);

		if (page == MAP_FAILED)
			return;
		shared = page;
	}
	*shared = (struct disk_use){ .result = -EIO };
	if (task_clone(0, -1, &child, &ignored) < 0)
		return;
	if (child.pid == 0)
		measure();
	lost_before = lost;
	lost = 0;
	has_changed = false;
	started_us = monotonic_us();
	if (loop_add(child.pidfd, EPOLLIN, (struct watch){ .kind = SOURCE_DISK }) < 0)
		task_end(&child);
}

void disk_check(void)
{
	uint64_t limit = monitor.request.policy.disk;

	if (!limit)
		return;
	if (writer_deadline_us && box_time_us() >= writer_deadline_us) {
		stop_box();
		return;
	}

	uint64_t free_now = free_space();
	int64_t rested_us = monotonic_us() - ended_us, took_us = ended_us - started_us;

	lost += last_free > free_now ? last_free - free_now : 0;
	has_changed |= free_now != last_free;
	last_free = free_now;

	int64_t rest_us = used + lost > limit ? took_us : MAX(LONGEST_INTERVAL_US, 100 * took_us);

	if (child.pidfd < 0 && !writer_deadline_us && (!is_known || (has_changed && rested_us >= rest_us)))
		start_measuring();
}

void disk_finish_measuring(void)
{
	bool was_over = disk_is_over_limit() && !has_just_killed;
	uint64_t before = used;

	loop_remove(child.pidfd);
	task_reap(&child);
	/* What cannot be added up, such as a tree too deep, is charged with all that the filesystem has lost.
	 */
	used = shared->result == 0 ? shared->bytes : MAX(shared->bytes, before + lost_before);
	/* It may hold anything from before this start. */
	if (shared->result == -ELOOP)
		used = MAX(used, monitor.request.policy.disk + 1);
	ended_us = monotonic_us();
	is_known = true;
	has_just_killed = false;
	if (was_over && used > before + TOLERATED_GROWTH) {
		init_stream_post((struct init_message){ .type = INIT_FIND_WRITER }, -1);
		writer_deadline_us = box_time_us() + INIT_ANSWER_TIMEOUT_US;
	} else if (!disk_is_over_limit()) {
		misses = writers = 0;
	}
	if (disk_is_over_limit())
		box_check_soon();
}

void disk_stop_measuring(void)
{
	task_end(&child);
}

void disk_kill_writer(uint64_t number)
{
	if (!writer_deadline_us)
		return;
	writer_deadline_us = 0;
	/* What it wrote until now is no reason to look for another. */
	has_just_killed = number != 0;
	if (number ? ++writers > MOST_WRITERS : ++misses >= MOST_MISSES) {
		stop_box();
	} else if (number) {
		misses = 0;
		account_command_limit(number, "disk");
		commands_kill_number(number);
	}
}

void disk_note_command(void)
{
	writers = 0;
}

bool disk_is_over_limit(void)
{
	return monitor.request.policy.disk && used > monitor.request.policy.disk;
}
