#include "tools/sandbox/capture.h"

#include <sys/param.h>

#include "sys/file.h"

int capture_begin(struct capture *capture, struct error *err)
{
	for (int i = 0; i < CAPTURED_STREAMS; i++) {
		int ends[2];

		if (pipe2(ends, O_CLOEXEC) < 0)
			return fail_errno(err, "cannot make a pipe");

		_cleanup_close_ int writer = ends[1];

		capture->pipes[i] = ends[0];
		capture->saved[i] = fcntl(STDOUT_FILENO + i, F_DUPFD_CLOEXEC, 3);
		if (capture->saved[i] < 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) < 0 ||
		    dup2(writer, STDOUT_FILENO + i) < 0)
			return fail_errno(err, "cannot capture the output");
	}
	return 0;
}

void capture_restore_streams(struct capture *capture)
{
	for (int i = 0; i < CAPTURED_STREAMS; i++)
		if (capture->saved[i] >= 0 && dup2(capture->saved[i], STDOUT_FILENO + i) >= 0)
			fd_close(&capture->saved[i]);
}

bool capture_read(struct capture *capture, size_t stream)
{
	struct builder *kept = &capture->streams[stream];
	char chunk[64 * KIB];

	if (capture->pipes[stream] < 0)
		return false;

	ssize_t count = read(capture->pipes[stream], chunk, sizeof(chunk));

	if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
		fd_close(&capture->pipes[stream]);
	if (count <= 0)
		return false;

	size_t taken = capture->limit ? MIN((size_t)count, capture->limit - kept->length) : (size_t)count;

	builder_add(kept, chunk, taken);
	capture->truncated |= taken < (size_t)count;
	return true;
}

void capture_close(struct capture *capture)
{
	capture_restore_streams(capture);
	FOR_EACH_IN_ARRAY (pipe, capture->pipes)
		fd_close(pipe);
}
