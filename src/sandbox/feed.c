#include "sandbox/feed.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "sys/file.h"

int feed_begin(struct feed *feed, struct error *err)
{
	struct stat status;
	int ends[2];

	if (fstat(STDIN_FILENO, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
		return 0;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "cannot make a pipe");

	_cleanup_close_ int reader = ends[0];

	feed->writer = ends[1];
	feed->start = feed->next = lseek(STDIN_FILENO, 0, SEEK_CUR);
	feed->file = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
	if (feed->start < 0 || feed->file < 0 || fcntl(feed->writer, F_SETFL, O_NONBLOCK) < 0 ||
	    dup2(reader, STDIN_FILENO) < 0)
		return fail_errno(err, "cannot pass on the file on stdin; use a pipe");
	return 0;
}

void feed_write(struct feed *feed)
{
	char chunk[16 * KIB];
	ssize_t count = pread(feed->file, chunk, sizeof(chunk), feed->next);

	if (count > 0)
		count = write(feed->writer, chunk, (size_t)count);
	if (count > 0)
		feed->next += count;
	else if (count == 0 || errno != EAGAIN)
		fd_close(&feed->writer);
}

void feed_close(struct feed *feed)
{
	int unread;

	if (feed->file >= 0 && ioctl(STDIN_FILENO, FIONREAD, &unread) == 0)
		lseek(feed->file, MAX(feed->next - unread, feed->start), SEEK_SET);
	fd_close(&feed->file);
	fd_close(&feed->writer);
}
