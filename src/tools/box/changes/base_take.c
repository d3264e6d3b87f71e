/* The walk that makes the base. */
#include "tools/box/changes/base.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/tree.h"

/* Of all ignore files together. Past it, one counts as empty, so that `diff` lists more and not less. */
#define MOST_IGNORE_BYTES (16 * MIB)

struct base_walk {
	const struct checkout *checkout;
	int64_t created;
	file_entries entries;
	oci_strings repositories; /* the directories that have a .git */
};

const char *ignore_file_read(int dir, const char *path, int flags)
{
	static size_t left = MOST_IGNORE_BYTES;
	struct stat status;
	bool regular = fstatat(dir, path, &status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) == 0 &&
		       S_ISREG(status.st_mode) && (uint64_t)status.st_size <= left;
	_cleanup_close_ int fd =
		regular ? openat(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags) : -1;
	char *text = NULL;

	if (fd < 0)
		return "";
	left -= (size_t)status.st_size;
	return fd_read_all(fd, (size_t)status.st_size, &text, NULL) == 0 && text ? text : "";
}

/* What cannot be read is left out of the base, which only makes `apply` more careful. */
static bool is_out_of_reach(int code)
{
	return path_is_absent(code) || code == -EXDEV;
}

static int add_directory(struct base_walk *walk, int parent, const char *name, unsigned depth)
{
	size_t self = walk->entries.count - 1;
	const char *path = walk->entries.items[self].path;
	_cleanup_close_ int dir = open_beneath(parent, name, O_RDONLY | O_DIRECTORY);
	oci_strings names = { 0 };
	int result = dir < 0 ? dir : directory_list(dir, ".", &names);

	if (result < 0)
		return is_out_of_reach(result) ? 0 : result;
	FOR_EACH (child, names) {
		struct file_entry entry = { .path = path_join(path, *child) };

		if (text_equal(*child, ".git"))
			LIST_APPEND(walk->repositories, path);
		if (text_equal(*child, ".gitignore"))
			walk->entries.items[self].rules = ignore_file_read(dir, *child, O_NOFOLLOW);
		if (checkout_excludes(walk->checkout, entry.path) || strlen(entry.path) >= PATH_MAX)
			continue;
		TRY(stamp_read(dir, *child, &entry.stamp));
		if (entry.stamp.ctime > walk->created)
			entry.stamp.flags = ENTRY_LATE;
		if (entry.stamp.mode)
			LIST_APPEND(walk->entries, entry);
		if (S_ISDIR(entry.stamp.mode) && depth < TREE_MAX_DEPTH)
			TRY(add_directory(walk, dir, *child, depth + 1));
	}
	return 0;
}

static int read_timestamp(const char *text, int64_t *time, struct error *err)
{
	struct tm parts = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S.", &parts);
	uint64_t fraction;

	if (!rest || strlen(rest) != strlen("123456789Z") ||
	    !parse_uint(text_copy_part(rest, strlen(rest) - 1), UINT32_MAX, &fraction))
		return fail(err, EINVAL, "the box's record has a bad time of creation");
	*time = nanoseconds((struct timespec){ .tv_sec = timegm(&parts), .tv_nsec = (long)fraction });
	return 0;
}

int base_take(const struct checkout *checkout, struct error *err)
{
	_cleanup_close_ int origin = open(box_origin_path(checkout->box), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct base_walk walk = { .checkout = checkout };

	if (origin < 0 || TEMP_FAILURE_RETRY(flock(origin, LOCK_EX)) < 0)
		return fail_errno(err, "cannot lock %s", box_origin_path(checkout->box));
	if (faccessat(origin, BASE_FILE, F_OK, 0) == 0)
		return 0;
	TRY(read_timestamp(checkout->box->record.created, &walk.created, err));
	LIST_APPEND(walk.entries, (struct file_entry){ .path = "", .stamp.mode = S_IFDIR });

	int result = add_directory(&walk, checkout->dir, "", 0);

	if (result < 0)
		return fail_code(err, result, "cannot list the files of %s", checkout->path);
	file_entries_sort(walk.entries);
	TRY(base_ask_git(checkout, walk.repositories, &walk.entries, err));
	result = file_table_save(origin, BASE_FILE, walk.entries, walk.created);
	return result < 0 ? fail_code(err, result, "cannot store the list of the workspace's files") : 0;
}
