#include "sys/tree.h"

#include <dirent.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/arena.h"
#include "base/text.h"
#include "sys/file.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
/* So that empty files cannot use up the disk's inodes at no cost. */
#define LEAST_BYTES_PER_FILE 512
#define LINKS_DIRECTORY ".links"
#define MOST_REMOVAL_PASSES 8

typedef int entry_visitor(int dir, const char *name, unsigned depth, void *context);

/* In constant memory, however many entries there are. */
static int for_each_entry(int dir, entry_visitor *visit, unsigned depth, void *context)
{
	_Alignas(struct dirent64) char entries[4 * KIB];
	ssize_t length;

	while ((length = getdents64(dir, entries, sizeof(entries))) > 0)
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
			struct arena_block *mark = arena_mark();

			at += entry->d_reclen;
			if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, ".."))
				continue;
			TRY(visit(dir, entry->d_name, depth, context));
			arena_release(mark);
		}
	return length < 0 && errno != ENOENT ? negative_errno() : 0;
}

struct copy {
	int to;
	int links; /* a directory with the copy of each file that has several names, named by its inode */
};

static int copy_attributes(int from, int to, const struct stat *status)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	const struct timespec times[] = { status->st_atim, status->st_mtim };
	ssize_t length = flistxattr(from, names, sizeof(names));

	if ((length < 0 && errno != ENOTSUP) || fchown(to, status->st_uid, status->st_gid) < 0)
		return negative_errno();
	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		/* A security module labels the copy itself, and file capabilities do nothing under nosuid. */
		if (text_after(name, "security."))
			continue;

		ssize_t size = fgetxattr(from, name, value, sizeof(value));

		if (size < 0 || fsetxattr(to, name, value, (size_t)size, 0) < 0)
			return negative_errno();
	}
	return fchmod(to, status->st_mode & ALLPERMS) < 0 || futimens(to, times) < 0 ? negative_errno() : 0;
}

/* Where the filesystem can, copy_file_range shares the blocks. */
static int copy_range(int from, int to, off_t start, off_t end)
{
	for (off_t source = start, target = start; source < end;) {
		ssize_t count = copy_file_range(from, &source, to, &target, (size_t)(end - source), 0);

		if (count <= 0)
			return count < 0 ? negative_errno() : 0;
	}
	return 0;
}

static int copy_content(int from, int to, const struct stat *status)
{
	if (status->st_blocks * DEV_BSIZE >= status->st_size)
		return copy_range(from, to, 0, status->st_size);
	for (off_t start, end = 0; end < status->st_size;) {
		start = lseek(from, end, SEEK_DATA);
		if (start < 0 && errno == ENXIO)
			break;
		if (start < 0 || (end = lseek(from, start, SEEK_HOLE)) < 0)
			return negative_errno();
		TRY(copy_range(from, to, start, MIN(end, status->st_size)));
	}
	return ftruncate(to, status->st_size) < 0 ? negative_errno() : 0;
}

static int copy_file(int dir, const char *name, const struct stat *status, const struct copy *copy)
{
	const char *inode = status->st_nlink > 1 ? text_format("%ju", (uintmax_t)status->st_ino) : NULL;

	if (inode && linkat(copy->links, inode, copy->to, name, 0) == 0)
		return 0;

	_cleanup_close_ int from =
		openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	_cleanup_close_ int to =
		from < 0 ? -1 : openat(copy->to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (to < 0)
		return negative_errno();
	TRY(copy_content(from, to, status));
	TRY(copy_attributes(from, to, status));
	return inode && linkat(copy->to, name, copy->links, inode, 0) < 0 ? negative_errno() : 0;
}

/* A link, a whiteout, a FIFO or a socket. */
static int copy_node(int dir, const char *name, const struct stat *status, int to)
{
	const struct timespec times[] = { status->st_atim, status->st_mtim };
	const char *target = NULL;

	if (S_ISLNK(status->st_mode))
		TRY(link_read(dir, name, &target));
	if ((target ? symlinkat(target, to, name) : mknodat(to, name, status->st_mode, status->st_rdev)) <
		    0 ||
	    fchownat(to, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!target && fchmodat(to, name, status->st_mode & ALLPERMS, 0) < 0) ||
	    utimensat(to, name, times, AT_SYMLINK_NOFOLLOW) < 0)
		return negative_errno();
	return 0;
}

static int copy_entry(int dir, const char *name, unsigned depth, void *context)
{
	const struct copy *copy = context;
	struct stat status;

	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return negative_errno();
	if (S_ISREG(status.st_mode))
		return copy_file(dir, name, &status, copy);
	if (!S_ISDIR(status.st_mode))
		return copy_node(dir, name, &status, copy->to);
	if (depth > TREE_MAX_DEPTH)
		return -ELOOP;

	_cleanup_close_ int from = openat(dir, name, OPEN_DIRECTORY);
	_cleanup_close_ int to =
		from < 0 || mkdirat(copy->to, name, 0700) < 0 ? -1 : openat(copy->to, name, OPEN_DIRECTORY);

	if (to < 0)
		return negative_errno();
	TRY(for_each_entry(from, copy_entry, depth + 1, &(struct copy){ .to = to, .links = copy->links }));
	return copy_attributes(from, to, &status);
}

int tree_copy(int from, int to, const char *name)
{
	_cleanup_close_ int links =
		mkdirat(to, LINKS_DIRECTORY, 0700) < 0 ? -1 : openat(to, LINKS_DIRECTORY, OPEN_DIRECTORY);

	if (links < 0)
		return negative_errno();
	TRY(copy_entry(from, name, 0, &(struct copy){ .to = to, .links = links }));
	return tree_remove(to, LINKS_DIRECTORY);
}

struct removal {
	int top;
	bool moved; /* a directory that lay too deep has been moved to the top */
};

/* Its owner may have shut it, as overlayfs does with its work directory. */
static int open_for_removal(int dir, const char *name)
{
	_cleanup_close_ int found = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (found < 0)
		return negative_errno();
	chmod(text_format("/proc/self/fd/%d", found), 0700);

	int fd = openat(found, ".", OPEN_DIRECTORY);

	return fd < 0 ? negative_errno() : fd;
}

static int remove_entry(int dir, const char *name, unsigned depth, void *context)
{
	struct removal *removal = context;
	struct stat status;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return negative_errno();

	_cleanup_close_ int fd = open_for_removal(dir, name);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (depth > TREE_MAX_DEPTH) {
		removal->moved = true;
		if (fstat(fd, &status) < 0 ||
		    renameat(dir, name, removal->top, text_format(".deep-%ju", (uintmax_t)status.st_ino)) < 0)
			return negative_errno();
		return 0;
	}
	if (depth == 0)
		removal->top = fd;
	do {
		removal->moved &= depth > 0;
		TRY(for_each_entry(fd, remove_entry, depth + 1, removal));
	} while (depth == 0 && removal->moved && lseek(fd, 0, SEEK_SET) == 0);
	return unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? negative_errno() : 0;
}

int tree_remove(int dir, const char *name)
{
	int result = -ENOTEMPTY;

	/* A process that has a directory open can add a file after we have listed it. */
	for (int pass = 0; pass < MOST_REMOVAL_PASSES && result == -ENOTEMPTY; pass++)
		result = remove_entry(dir, name, 0, &(struct removal){ .top = -1 });
	return result;
}

static int measure_entry(int dir, const char *name, unsigned depth, void *context)
{
	uint64_t *bytes = context;
	struct stat status;

	if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : negative_errno();

	uint64_t names = S_ISDIR(status.st_mode) ? 1 : MAX(status.st_nlink, 1);

	*bytes += MAX((uint64_t)status.st_blocks * DEV_BSIZE / names, LEAST_BYTES_PER_FILE);
	if (!S_ISDIR(status.st_mode))
		return 0;
	if (depth > TREE_MAX_DEPTH)
		return -ELOOP;

	_cleanup_close_ int fd = openat(dir, name, OPEN_DIRECTORY);

	if (fd < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? 0 : negative_errno();
	return for_each_entry(fd, measure_entry, depth + 1, bytes);
}

int tree_measure(int dir, const char *name, uint64_t *bytes)
{
	return measure_entry(dir, name, 0, bytes);
}
