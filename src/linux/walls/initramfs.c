/* Writes the kernel's initramfs: a cpio archive in the "newc" format, of root's files in one directory. */
#include "linux/walls/microvm.h"

#include <string.h>
#include <sys/stat.h>

#include "sys/file.h"

/* Each header and each content starts at a multiple of four. */
static int pad(int archive)
{
	off_t end = lseek(archive, 0, SEEK_CUR);

	return end < 0 ? negative_errno() : fd_write_all(archive, "\0\0\0", (size_t)(-end & 3));
}

/* The fields: inode, mode, uid, gid, links, time, size, two devices' numbers, the name's size, and a
 * checksum. */
static int add_header(int archive, const char *name, size_t size)
{
	const char *header = text_format("070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x%s", 0,
					 S_IFREG | 0500, 0, 1, 0, size, 0, strlen(name) + 1, 0, name);

	TRY(pad(archive));
	TRY(fd_write_all(archive, header, strlen(header) + 1));
	return pad(archive);
}

int initramfs_add_copy(int archive, const char *path, int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return negative_errno();
	TRY(add_header(archive, path + 1, (size_t)status.st_size));
	return fd_copy_whole(fd, archive);
}

int initramfs_finish(int archive, const char *path, const struct builder *content)
{
	TRY(add_header(archive, path + 1, content->length));
	TRY(fd_write_all(archive, content->bytes, content->length));
	return add_header(archive, "TRAILER!!!", 0);
}
