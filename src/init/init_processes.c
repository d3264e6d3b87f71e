/* The processes of a box's command, found in /proc by their mark (init_messages.h). That needs no cgroup. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "init/init.h"
#include "linux/seccomp/bpf.h"

#define KILL_ROUNDS 200
#define KILL_PAUSE_NS 5000000
/* Rounds in which a process left before it could be read. It may have forked first. */
#define DOUBTFUL_ROUNDS 8
#define WRITER_WINDOW_NS 100000000
#define STAT_UTIME_FIELD 14

#define LOAD(word) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, word)
/* With the numbers of this instruction, and of the next one in either case. */
#define IF_EQUAL(value, here, then, otherwise) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, (then) - (here)-1, (otherwise) - (here)-1)
#define ALLOW 13
#define DENY 14

/* RLIMIT_RSS has no effect either. */
#define MARK (in_gvisor ? RLIMIT_RSS : RLIMIT_LOCKS)
#define MARK_ROW (in_gvisor ? "Max resident set" : COMMAND_MARK_ROW)

/*
 * Refuses to set the mark, and any limit of init's: a process may lower those of any other with its ids,
 * and so have the kernel kill init.
 */
static bool forbid_changes(void)
{
	/* clang-format off */
	struct sock_filter code[] = {
		/*  0 */ LOAD(WORD_NUMBER),
		/*  1 */ IF_EQUAL(SYS_setrlimit, 1, 2, 4),       /* setrlimit(resource, new) */
		/*  2 */ LOAD(WORD_LOW(0)),
		/*  3 */ IF_EQUAL(MARK, 3, DENY, ALLOW),
		/*  4 */ IF_EQUAL(SYS_prlimit64, 4, 5, ALLOW),   /* prlimit(pid, resource, new, old) */
		/*  5 */ LOAD(WORD_LOW(2)),
		/*  6 */ IF_EQUAL(0, 6, 7, 9),
		/*  7 */ LOAD(WORD_HIGH(2)),
		/*  8 */ IF_EQUAL(0, 8, ALLOW, 9),               /* with a null `new`, it only reads */
		/*  9 */ LOAD(WORD_LOW(0)),
		/* 10 */ IF_EQUAL(1, 10, DENY, 11),
		/* 11 */ LOAD(WORD_LOW(1)),
		/* 12 */ IF_EQUAL(MARK, 12, DENY, ALLOW),
		[ALLOW] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		[DENY] = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};
	/* clang-format on */
	struct sock_fprog filter = { .len = ARRAY_SIZE(code), .filter = code };

	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, in_gvisor ? 0 : SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		       &filter) == 0;
}

bool processes_mark(uint64_t command)
{
	struct rlimit mark = { .rlim_cur = COMMAND_MARK_BASE + command,
			       .rlim_max = COMMAND_MARK_BASE + command };

	/* If the host's own limit is lower, no process has a mark, and no kill is sure. */
	setrlimit(MARK, &mark);
	return forbid_changes();
}

/* The text lasts until the next call. It is empty if the process has gone. */
static const char *read_process_file(pid_t pid, const char *name)
{
	static char text[2 * KIB];

	snprintf(text, sizeof(text), "/proc/%d/%s", pid, name);

	int fd = open(text, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

	if (fd >= 0)
		close(fd);
	text[length < 0 ? 0 : length] = '\0';
	return text;
}

uint64_t process_command(pid_t pid)
{
	return command_of_limits(read_process_file(pid, "limits"), MARK_ROW);
}

/* From the third field on. The second is the name, which may hold anything. */
static const char *read_stat(pid_t pid)
{
	const char *end_of_name = strrchr(read_process_file(pid, "stat"), ')');

	return end_of_name && end_of_name[1] ? end_of_name + 2 : "";
}

static bool for_each_process(void (*visit)(pid_t pid, void *context), void *context)
{
	DIR *processes = opendir("/proc");

	if (!processes)
		return false;
	for (const struct dirent *entry; (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 1)
			visit(pid, context);
	}
	closedir(processes);
	return true;
}

struct cpu_sum {
	uint64_t command, ticks;
};

static void add_cpu(pid_t pid, void *context)
{
	struct cpu_sum *sum = context;
	const char *field = process_command(pid) == sum->command ? read_stat(pid) : NULL;

	/* Its own user and system time, and then its reaped children's. */
	for (int number = 3; field && number < STAT_UTIME_FIELD + 4; number++, field = strchr(field + 1, ' '))
		if (!*field)
			return;
		else if (number >= STAT_UTIME_FIELD)
			sum->ticks += strtoull(field, NULL, 10);
}

uint64_t processes_cpu_us(uint64_t command)
{
	struct cpu_sum sum = { .command = command };

	for_each_process(add_cpu, &sum);
	return sum.ticks * 1000000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

struct kill_round {
	uint64_t command, newest;
	uint64_t alive; /* the sum of their pids, to tell one round's from the next's */
	bool missed, unsure;
};

static void kill_if_marked(pid_t pid, void *context)
{
	struct kill_round *round = context;
	const char *limits = read_process_file(pid, "limits");
	uint64_t command = command_of_limits(limits, MARK_ROW);

	round->missed |= !*limits;
	round->unsure |= command > round->newest;
	if (command != round->command)
		return;
	/* A zombie too, whose other threads may still run. */
	round->unsure |= kill(pid, SIGKILL) < 0 && errno != ESRCH;
	if (*read_stat(pid) != 'Z')
		round->alive += (uint64_t)pid;
}

bool processes_kill(uint64_t command, uint64_t newest)
{
	uint64_t before = 0;

	for (int number = 1;; number++) {
		struct kill_round round = { .command = command, .newest = newest };

		if (!for_each_process(kill_if_marked, &round) || round.unsure)
			return false;
		if (!round.alive && !before && (!round.missed || number >= DOUBTFUL_ROUNDS))
			return true;
		/* The same processes as last time have been killed, and are only slow to exit. */
		if (number == KILL_ROUNDS)
			return round.alive == before;
		before = round.alive;
		if (round.alive)
			nanosleep(&(struct timespec){ .tv_nsec = KILL_PAUSE_NS }, NULL);
	}
}

struct written {
	const char *key; /* in /proc/PID/io */
	int sign;
	struct {
		uint64_t command;
		int64_t bytes;
	} by[BOX_MAX_COMMANDS];
};

static void add_written(pid_t pid, void *context)
{
	struct written *written = context;
	uint64_t command = process_command(pid);
	const char *line = command ? strstr(read_process_file(pid, "io"), written->key) : NULL;

	FOR_EACH_IN_ARRAY (entry, written->by)
		if (line && (entry->command == command || !entry->command)) {
			entry->command = command;
			entry->bytes += written->sign * strtoll(line + strlen(written->key), NULL, 10);
			return;
		}
}

static uint64_t find_writer(const char *key, int64_t most)
{
	struct written written = { .key = key, .sign = -1 };
	uint64_t writer = 0;

	for_each_process(add_written, &written);
	nanosleep(&(struct timespec){ .tv_nsec = WRITER_WINDOW_NS }, NULL);
	written.sign = 1;
	for_each_process(add_written, &written);
	FOR_EACH_IN_ARRAY (entry, written.by)
		if (entry->bytes > most) {
			most = entry->bytes;
			writer = entry->command;
		}
	return writer;
}

/* The first count leaves out tmpfs. The second takes in pipes and sockets too, so a little is not enough. */
uint64_t processes_find_writer(void)
{
	return find_writer("\nwrite_bytes:", 0) ?: find_writer("\nwchar:", 16 * KIB);
}
