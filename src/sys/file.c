#include "sys/file.h"

#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"

static int make_pipe(int *reader, int *writer)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*reader = ends[0];
	*writer = ends[1];
	return 0;
}

static int make_one_way_socket(int *reader, int *writer)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	*reader = ends[0];
	*writer = ends[1];
	return shutdown(*writer, SHUT_RD);
}

int pipe_pairs_make(bool sends_descriptors, struct pipe_pair *ours, struct pipe_pair *theirs,
		    struct error *err)
{
	if (make_pipe(&ours->in, &theirs->out) < 0 ||
	    (sends_descriptors ? make_one_way_socket : make_pipe)(&theirs->in, &ours->out) < 0 ||
	    fcntl(ours->in, F_SETFL, O_NONBLOCK) < 0 || fcntl(ours->out, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "cannot make a pipe");
	return 0;
}

void pipe_pair_close(struct pipe_pair *pair)
{
	fd_close(&pair->in);
	fd_close(&pair->out);
}

int fd_identify(int fd, struct file_id *id)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return negative_errno();
	*id = (struct file_id){ .device = status.st_dev, .inode = status.st_ino };
	return 0;
}

int fd_same_mount(int a, int b)
{
	struct statx first, second;

	if (statx(a, "", AT_EMPTY_PATH, STATX_MNT_ID, &first) < 0 ||
	    statx(b, "", AT_EMPTY_PATH, STATX_MNT_ID, &second) < 0)
		return negative_errno();
	return first.stx_mnt_id == second.stx_mnt_id;
}

bool fd_same_file(int a, int b)
{
	struct file_id first, second;

	return fd_identify(a, &first) == 0 && fd_identify(b, &second) == 0 && file_id_equal(first, second);
}

int fd_read_all(int fd, size_t limit, char **text, size_t *length)
{
	struct builder content = { 0 };
	char chunk[16 * KIB];
	ssize_t count;

	do {
		count = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
		if (count < 0)
			return negative_errno();
		if ((size_t)count > limit - content.length)
			return -EFBIG;
		builder_add(&content, chunk, (size_t)count);
	} while (count > 0);
	*text = content.bytes;
	if (length)
		*length = content.length;
	return 0;
}

int fd_write_all(int fd, const void *bytes, size_t length)
{
	for (const char *next = bytes; length > 0;) {
		ssize_t count = TEMP_FAILURE_RETRY(write(fd, next, length));

		if (count < 0 && errno == EAGAIN) {
			TRY(fd_wait(fd, POLLOUT, -1));
			continue;
		}
		if (count < 0)
			return negative_errno();
		next += count;
		length -= (size_t)count;
	}
	return 0;
}

int fd_copy_whole(int from, int to)
{
	ssize_t count = 1;

	for (off_t offset = 0; count > 0;)
		count = sendfile(to, from, &offset, GIB);
	return count < 0 ? negative_errno() : 0;
}

int file_read(int dir, const char *path, size_t limit, char **text, size_t *length)
{
	_cleanup_close_ int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? negative_errno() : fd_read_all(fd, limit, text, length);
}

int file_write(int dir, const char *path, const char *text)
{
	_cleanup_close_ int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW);

	if (fd < 0 || TEMP_FAILURE_RETRY(write(fd, text, strlen(text))) < 0)
		return negative_errno();
	return 0;
}

int file_replace(int dir, const char *path, const void *bytes, size_t length, mode_t mode)
{
	uint64_t tag;

	if (getrandom(&tag, sizeof(tag), GRND_INSECURE) < 0)
		return negative_errno();

	const char *slash = strrchr(path, '/');
	const char *temporary =
		text_format("%.*s.new-%016lx", slash ? (int)(slash + 1 - path) : 0, path, (unsigned long)tag);
	_cleanup_close_ int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return negative_errno();

	int result = fd_write_all(fd, bytes, length);

	if (result == 0 && renameat(dir, temporary, dir, path) < 0)
		result = negative_errno();
	if (result < 0)
		unlinkat(dir, temporary, 0);
	return result;
}

int file_load_json(int dir, const char *path, unsigned flags, struct json **root, struct error *err)
{
	_cleanup_close_ int fd = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
						       : openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	size_t length;
	char *text;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot open %s", path);

	int result = (size_t)status.st_size > JSON_MAX_BYTES
			     ? -EFBIG
			     : fd_read_all(fd, JSON_MAX_BYTES, &text, &length);

	if (result == -EFBIG)
		return fail(err, EFBIG, "%s: larger than the limit of %zu MiB", path, JSON_MAX_BYTES / MIB);
	if (result < 0)
		return fail_code(err, result, "cannot read %s", path);
	return document_parse(path, text, length, flags, root, err);
}

int file_load(int dir, const char *path, const struct schema *schema, void *out, struct error *err)
{
	struct json *root;

	TRY(file_load_json(dir, path, 0, &root, err));
	return document_decode(schema, path, root, out, err);
}

struct json_destination {
	int fd, result;
};

static void write_piece(void *context, const char *bytes, size_t length)
{
	struct json_destination *destination = context;

	destination->result = destination->result ?: fd_write_all(destination->fd, bytes, length);
}

int fd_write_json(int fd, const struct json *root, unsigned flags)
{
	struct json_destination destination = { .fd = fd };

	json_stream(root, flags, write_piece, &destination);
	return destination.result;
}

int text_to_fd(const char *text)
{
	_cleanup_close_ int fd = memfd_create("text", MFD_CLOEXEC);

	if (fd < 0)
		return negative_errno();
	TRY(fd_write_all(fd, text, strlen(text)));
	return lseek(fd, 0, SEEK_SET) < 0 ? negative_errno() : fd_take(&fd);
}

int document_to_fd(const struct schema *schema, const void *value)
{
	_cleanup_close_ int fd = memfd_create("document", MFD_CLOEXEC);

	if (fd < 0)
		return negative_errno();
	TRY(fd_write_json(fd, document_encode(schema, value), JSON_RAW_BYTES));
	return fd_take(&fd);
}

int document_from_fd(int fd, const char *name, const struct schema *schema, void *out, struct error *err)
{
	struct json *root;
	size_t length;
	char *text;
	int result = lseek(fd, 0, SEEK_SET) < 0 ? negative_errno()
						: fd_read_all(fd, JSON_MAX_BYTES, &text, &length);

	if (result < 0)
		return fail_code(err, result, "cannot read %s", name);
	TRY(document_parse(name, text, length, JSON_RAW_BYTES, &root, err));
	return document_decode(schema, name, root, out, err);
}

int path_from_cwd(const char *path, const char **absolute, struct error *err)
{
	char cwd[PATH_MAX];

	if (path[0] != '/' && !getcwd(cwd, sizeof(cwd)))
		return fail_errno(err, "cannot find the working directory");
	*absolute = path_absolute(cwd, path);
	return 0;
}

const char *path_real(const char *path)
{
	char real[PATH_MAX];

	return realpath(path, real) ? text_copy(real) : NULL;
}

bool path_is_absent(int result)
{
	return result == -ENOENT || result == -ENOTDIR || result == -ELOOP || result == -EACCES;
}

int directory_make_all(const char *path, mode_t mode)
{
	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;

	const char *slash = strrchr(path, '/');

	if (errno != ENOENT || !slash || slash == path)
		return negative_errno();
	TRY(directory_make_all(text_copy_part(path, (size_t)(slash - path)), mode));
	return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : negative_errno();
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int directory_list(int dir, const char *path, oci_strings *names)
{
	_cleanup_close_ int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[8 * KIB];
	oci_strings found = { 0 };
	ssize_t length;

	if (fd < 0)
		return negative_errno();
	while ((length = getdents64(fd, entries, sizeof(entries))) > 0)
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

			if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
				LIST_APPEND(found, text_copy(entry->d_name));
			at += entry->d_reclen;
		}
	if (length < 0)
		return negative_errno();
	if (found.items)
		qsort(found.items, found.count, sizeof(*found.items), compare_names);
	*names = found;
	return 0;
}

int link_read(int dir, const char *path, const char **target)
{
	char text[PATH_MAX];
	ssize_t length = readlinkat(dir, path, text, sizeof(text));

	if (length < 0)
		return negative_errno();
	if ((size_t)length == sizeof(text))
		return -ENAMETOOLONG;
	*target = text_copy_part(text, (size_t)length);
	return 0;
}

int fd_wait(int fd, short events, int timeout_ms)
{
	struct pollfd watched = { .fd = fd, .events = events };
	int ready = (int)TEMP_FAILURE_RETRY(poll(&watched, 1, timeout_ms));

	return ready < 0 ? negative_errno() : ready;
}

int64_t monotonic_us(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t monotonic_ms(void)
{
	return monotonic_us() / 1000;
}
