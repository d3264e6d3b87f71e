#include "host/id_ranges.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/config/private_ids.h"
#include "sys/file.h"

/* In root's state directory, which no workload is given. The name is not one that a container can have. */
#define STATE_DIRECTORY "/run/agentbox"
#define RANGES STATE_DIRECTORY "/.ids@1"
#define RESERVATIONS RANGES "/reservations"
/* In a container's directory: a link to its lease's name below RANGES. */
#define LEASE_LINK "ids"

/*
 * Ranges are numbered from id 0. Many programs take an id from 2^31 up for a negative one, and systemd keeps
 * the last ones below that. The search starts among the PREFERRED, which lie above the ids that systemd,
 * useradd, FreeIPA and SSSD hand out, and goes down.
 */
#define HIGHEST (TRIAL_ID_RANGE / ID_RANGE_SIZE)
#define PREFERRED 512
#define LOWEST 4
#define MOST_FILE_BYTES (64 * MIB)

struct accounts {
	bool in_range[HIGHEST + 1];
};

/* The fields of each file that hold an id, and the one that says how many follow it; 0 for none. */
static const struct account_file {
	const char *path;
	size_t ids[2], count;
} account_files[] = {
	{ .path = "/etc/passwd", .ids = { 2, 3 } },
	{ .path = "/etc/group", .ids = { 2 } },
	{ .path = "/etc/subuid", .ids = { 1 }, .count = 2 },
	{ .path = "/etc/subgid", .ids = { 1 }, .count = 2 },
};

static void add_account(const struct account_file *file, char *line, struct accounts *accounts)
{
	uint64_t first, count = 1;
	const char *fields[4];

	FOR_EACH_IN_ARRAY (field, fields)
		*field = strsep(&line, ":");
	if (file->count && (!parse_uint(fields[file->count], UINT32_MAX, &count) || count == 0))
		return;
	FOR_EACH_IN_ARRAY (index, file->ids) {
		if (!*index || !parse_uint(fields[*index], UINT32_MAX, &first))
			continue;
		for (uint64_t range = first / ID_RANGE_SIZE;
		     range <= HIGHEST && range * ID_RANGE_SIZE < first + count; range++)
			accounts->in_range[range] = true;
	}
}

/* The files alone: to list a directory service's accounts can take minutes. */
static int read_accounts(struct accounts *accounts, struct error *err)
{
	FOR_EACH_IN_ARRAY (file, account_files) {
		char *text = NULL, *line;
		int result = file_read(AT_FDCWD, file->path, MOST_FILE_BYTES, &text, NULL);

		if (result < 0 && result != -ENOENT)
			return fail_code(err, result, "cannot read the host's %s", file->path);
		while ((line = strsep(&text, "\r\n")))
			add_account(file, line, accounts);
	}
	return 0;
}

static int open_reservations(int *fd, struct error *err)
{
	*fd = open(RESERVATIONS, O_RDWR | O_CLOEXEC);
	if (*fd >= 0)
		return 0;

	int result = directory_make_all(STATE_DIRECTORY, S_ISVTX | 0700) ?: directory_make_all(RANGES, 0700);

	if (result < 0 || (*fd = open(RESERVATIONS, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
		return fail_code(err, result ?: errno, "cannot keep a record of the ids in use in " RANGES);
	return 0;
}

/* A process's directory belongs to its effective uid, dumpable or not. */
static bool has_process(uint32_t first)
{
	struct stat status;
	oci_strings names;

	if (directory_list(AT_FDCWD, "/proc", &names) < 0)
		return true;
	FOR_EACH (name, names)
		if (lstat(text_format("/proc/%s", *name), &status) < 0
			    ? errno != ENOENT
			    : status.st_uid - first < ID_RANGE_SIZE)
			return true;
	return false;
}

/* For a state directory that was removed by hand. One in another mount namespace looks so too. */
static void drop_lost_leases(const char *range, uint32_t first)
{
	oci_strings leases;

	if (directory_list(AT_FDCWD, range, &leases) < 0)
		return;
	FOR_EACH (lease, leases)
		if (access(path_absolute(range, *lease), F_OK) == 0 || errno != ENOENT)
			return;
	if (has_process(first))
		return;
	FOR_EACH (lease, leases)
		unlink(path_absolute(range, *lease));
}

/* 1 if it is ours now, and 0 if it is taken. */
static int try_reserve(int reservations, uint32_t first, bool drops_lost)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = first / ID_RANGE_SIZE, .l_len = 1 };
	const char *range = text_format(RANGES "/%u", first);

	if (fcntl(reservations, F_OFD_SETLK, &lock) < 0)
		return errno == EAGAIN ? 0 : negative_errno();
	if (drops_lost)
		drop_lost_leases(range, first);
	if (rmdir(range) == 0 || errno == ENOENT)
		return 1;
	lock.l_type = F_UNLCK;
	return errno != ENOTEMPTY || fcntl(reservations, F_OFD_SETLK, &lock) < 0 ? negative_errno() : 0;
}

int id_range_reserve(uint32_t *first, int *reservation, struct error *err)
{
	const uint32_t count = HIGHEST - LOWEST + 1;
	_cleanup_close_ int reservations = -1;
	struct accounts accounts = { 0 };
	uint16_t start;

	TRY(read_accounts(&accounts, err));
	TRY(open_reservations(&reservations, err));
	/* At random, so that the first try is nearly always the last. */
	if (getrandom(&start, sizeof(start), GRND_INSECURE) < 0)
		return fail_errno(err, "cannot choose a range of ids");
	/* Only the second round looks for lost leases. */
	for (uint32_t tried = 0; tried < 2 * count; tried++) {
		uint32_t range = HIGHEST - (start % PREFERRED + tried) % count;
		int result = accounts.in_range[range]
				     ? 0
				     : try_reserve(reservations, range * ID_RANGE_SIZE, tried >= count);

		if (result < 0)
			return fail_code(err, result, "cannot reserve a range of ids in " RANGES);
		if (result > 0) {
			*first = range * ID_RANGE_SIZE;
			*reservation = fd_take(&reservations);
			return 0;
		}
	}
	return fail(
		err, ENOSPC,
		"every range of ids below 2^31 is an account's or a container's; delete a container, make "
		"room in /etc/subuid and /etc/subgid, or set \"userns\" to \"host\"");
}

static int make_lease(uint32_t first, int container)
{
	const char *directory;
	struct file_id id;

	TRY(fd_identify(container, &id));
	TRY(link_read(AT_FDCWD, text_format("/proc/self/fd/%d", container), &directory));

	const char *name = text_format("%u/%" PRIu64 "-%" PRIu64, first, id.device, id.inode),
		   *lease = path_absolute(RANGES, name);

	if (symlinkat(name, container, LEASE_LINK) < 0)
		return negative_errno();
	/* Whoever releases a lease also removes the range's directory, if that is empty. */
	do {
		if (mkdir(path_parent(lease), 0700) < 0 && errno != EEXIST)
			return negative_errno();
		if (symlink(directory, lease) == 0)
			return 0;
	} while (errno == ENOENT);
	return negative_errno();
}

int id_range_lease(uint32_t first, int container, struct error *err)
{
	int result = make_lease(first, container);

	return result < 0 ? fail_code(err, result, "cannot record the container's ids in " RANGES) : 0;
}

int id_range_release(int container, struct error *err)
{
	const char *name;
	int result = link_read(container, LEASE_LINK, &name);

	if (result < 0)
		return result == -ENOENT ? 0 : fail_code(err, result, "cannot find the container's ids");

	const char *lease = path_absolute(RANGES, name);

	if ((unlink(lease) < 0 && errno != ENOENT) ||
	    (rmdir(path_parent(lease)) < 0 && errno != ENOENT && errno != ENOTEMPTY))
		return fail_errno(err, "cannot release the container's ids in " RANGES);
	return 0;
}
