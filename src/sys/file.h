/*
 * Descriptors and whole files on the host.
 * Functions without a `struct error` return a bare negative errno.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file_id.h"
#include "libocispec/schema.h"

static inline void fd_close(int *fd)
{
	int saved_errno = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved_errno;
}

#define _cleanup_close_ _cleanup_(fd_close)

static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* One side's ends of two pipes, one in each direction. */
struct pipe_pair {
	int in, out;
};

#define PIPE_PAIR_INIT ((struct pipe_pair){ .in = -1, .out = -1 })

/* `ours` does not block. With `sends_descriptors`, its `out` is a SOCK_SEQPACKET that goes only that way. */
_must_check_ int pipe_pairs_make(bool sends_descriptors, struct pipe_pair *ours, struct pipe_pair *theirs,
				 struct error *err);
void pipe_pair_close(struct pipe_pair *pair);

_must_check_ int fd_identify(int fd, struct file_id *id);
/* False too if either cannot be examined. */
bool fd_same_file(int a, int b);
/* 1 or 0. */
_must_check_ int fd_same_mount(int a, int b);

/* NUL-terminated, in the arena; -EFBIG past `limit`. `length` may be NULL. */
_must_check_ int fd_read_all(int fd, size_t limit, char **text, size_t *length);
_must_check_ int fd_write_all(int fd, const void *bytes, size_t length);
/* All of `from`, whatever its offset, which stays. */
_must_check_ int fd_copy_whole(int from, int to);

_must_check_ int file_read(int dir, const char *path, size_t limit, char **text, size_t *length);
/* To a file that exists, in one write, as kernel interfaces want. */
_must_check_ int file_write(int dir, const char *path, const char *text);
/* By rename, so that readers see the old content or all of the new. Does not sync. */
_must_check_ int file_replace(int dir, const char *path, const void *bytes, size_t length, mode_t mode);
_must_check_ int file_load_json(int dir, const char *path, unsigned flags, struct json **root,
				struct error *err);
/* `out` must be zeroed. */
_must_check_ int file_load(int dir, const char *path, const struct schema *schema, void *out,
			   struct error *err);

/* Prints a document piece by piece. */
_must_check_ int fd_write_json(int fd, const struct json *root, unsigned flags);
/* A file in memory, to be read from its start; or a bare negative errno. */
_must_check_ int text_to_fd(const char *text);
/* A document in a new file in memory, for another process of ours. Returns the descriptor. */
_must_check_ int document_to_fd(const struct schema *schema, const void *value);
/* Reads such a file from its start. `out` must be zeroed. */
_must_check_ int document_from_fd(int fd, const char *name, const struct schema *schema, void *out,
				  struct error *err);

_must_check_ int path_from_cwd(const char *path, const char **absolute, struct error *err);
/* Without links; or NULL, with errno set. */
const char *path_real(const char *path);
/* Whether a negative errno says that there is no such file for us, and not that we failed to look. */
bool path_is_absent(int result);
_must_check_ int directory_make_all(const char *path, mode_t mode);
/* Without "." and "..", sorted. */
_must_check_ int directory_list(int dir, const char *path, oci_strings *names);
_must_check_ int link_read(int dir, const char *path, const char **target);

/* 1 when the descriptor is ready, 0 at the deadline; a negative timeout waits for ever. */
_must_check_ int fd_wait(int fd, short events, int timeout_ms);
int64_t monotonic_ms(void);
int64_t monotonic_us(void);
