/*
 * The cache of compiled seccomp filters. A key's hash picks one of a fixed number of files, so the cache has
 * a bounded size and never needs cleaning.
 */
#include "linux/seccomp/cache.h"

#include <string.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "base/log.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/file.h"

#define SLOTS 128
#define MAX_ENTRY_SIZE (96 * KIB)

/* Identifies the installed libseccomp by its file, since asking for its version would mean loading it. */
struct library_stamp {
	uint64_t device, inode, size, changed_seconds, changed_nanoseconds;
};

/* A cache file. The code is followed by the key and the library's path, each with its NUL. */
struct cache_entry {
	uint64_t checksum; /* of the code */
	struct library_stamp library;
	uint64_t length;
	struct sock_filter code[];
};

/* FNV-1a. */
static uint64_t hash(const void *bytes, size_t size)
{
	uint64_t value = 0xcbf29ce484222325;

	for (size_t i = 0; i < size; i++)
		value = (value ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
	return value;
}

static const char *slot_name(const char *key)
{
	return text_format("seccomp-%u", (unsigned)(hash(key, strlen(key)) >> 32) % SLOTS);
}

static bool stamp_library(const char *path, struct library_stamp *stamp)
{
	struct stat status;

	if (!path || stat(path, &status) < 0)
		return false;
	*stamp = (struct library_stamp){ .device = status.st_dev,
					 .inode = status.st_ino,
					 .size = status.st_size,
					 .changed_seconds = status.st_ctim.tv_sec,
					 .changed_nanoseconds = status.st_ctim.tv_nsec };
	return true;
}

static bool only_we_can_write(int fd, struct stat *status)
{
	return fd >= 0 && fstat(fd, status) == 0 && status->st_uid == geteuid() &&
	       !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_directory(bool create)
{
	const char *parent = host_state_directory();
	const char *path = parent ? text_format("%s/.cache@1", parent) : NULL;
	struct stat status;

	if (!path || (create && directory_make_all(path, 0700) < 0))
		return -1;

	_cleanup_close_ int dir = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return only_we_can_write(dir, &status) ? fd_take(&dir) : -1;
}

/* The result has an extra NUL after its `size` bytes, so that the strings in a damaged file still end. */
static const struct cache_entry *read_entry(const char *key, size_t *size)
{
	_cleanup_close_ int dir = open_directory(false);
	_cleanup_close_ int fd =
		dir < 0 ? -1 : openat(dir, slot_name(key), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (!only_we_can_write(fd, &status) || !S_ISREG(status.st_mode))
		return NULL;
	*size = (size_t)status.st_size;
	if (*size < sizeof(struct cache_entry) || *size > MAX_ENTRY_SIZE)
		return NULL;

	struct cache_entry *entry = arena_alloc(*size + 1);

	return read(fd, entry, *size) == status.st_size ? entry : NULL;
}

bool cache_find(const char *key, struct filter *program)
{
	size_t size, key_size = strlen(key) + 1;
	const struct cache_entry *entry = read_entry(key, &size);
	struct library_stamp stamp;

	if (!entry || entry->length == 0 || entry->length > BPF_MAXINSNS)
		return false;

	size_t code_size = entry->length * sizeof(*entry->code);

	if (sizeof(*entry) + code_size + key_size >= size)
		return false;

	const char *stored_key = (const char *)entry->code + code_size;

	if (memcmp(stored_key, key, key_size) != 0 || hash(entry->code, code_size) != entry->checksum ||
	    !stamp_library(stored_key + key_size, &stamp) ||
	    memcmp(&stamp, &entry->library, sizeof(stamp)) != 0)
		return false;
	program->code = entry->code;
	program->length = entry->length;
	return true;
}

void cache_store(const char *key, const char *library_path, const struct filter *program)
{
	size_t code_size = program->length * sizeof(*program->code);
	struct cache_entry header = { .checksum = hash(program->code, code_size), .length = program->length };
	struct builder file = { 0 };

	if (!stamp_library(library_path, &header.library))
		return;
	builder_add(&file, &header, sizeof(header));
	builder_add(&file, program->code, code_size);
	builder_add(&file, key, strlen(key) + 1);
	builder_add(&file, library_path, strlen(library_path) + 1);

	_cleanup_close_ int dir = file.length <= MAX_ENTRY_SIZE ? open_directory(true) : -1;
	int result = dir < 0 ? -EACCES : file_replace(dir, slot_name(key), file.bytes, file.length, 0600);

	if (result < 0)
		log_debug("the compiled seccomp filter is not cached");
}
