#include "tools/sandbox/stdin_forwarder.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "sys/file.h"

int stdin_forwarder_begin(struct stdin_forwarder *forwarder, struct error *err)
{
	struct stat status;
	int ends[2];

	if (fstat(STDIN_FILENO, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
		return 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");

	forwarder->reader = ends[0];
	forwarder->writer = ends[1];
	forwarder->start = forwarder->next = lseek(STDIN_FILENO, 0, SEEK_CUR);
	if (forwarder->start < 0 || fcntl(forwarder->writer, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "cannot pass on the file on stdin; use a pipe");
	return 0;
}

void stdin_forwarder_write(struct stdin_forwarder *forwarder)
{
	char chunk[16 * KIB];
	ssize_t count = pread(STDIN_FILENO, chunk, sizeof(chunk), forwarder->next);

	if (count > 0)
		count = write(forwarder->writer, chunk, (size_t)count);
	if (count > 0)
		forwarder->next += count;
	else if (count == 0 || errno != EAGAIN)
		fd_close(&forwarder->writer);
}

void stdin_forwarder_close(struct stdin_forwarder *forwarder)
{
	int unread;

	if (forwarder->reader >= 0 && ioctl(forwarder->reader, FIONREAD, &unread) == 0)
		lseek(STDIN_FILENO, MAX(forwarder->next - unread, forwarder->start), SEEK_SET);
	fd_close(&forwarder->reader);
	fd_close(&forwarder->writer);
}
