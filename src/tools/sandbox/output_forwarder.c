#include "tools/sandbox/output_forwarder.h"

#include <sys/stat.h>

#include "host/host.h"
#include "sys/file.h"

static bool needs_pipe(int stream)
{
	struct stat status;
	int flags = fcntl(stream, F_GETFL);

	return flags >= 0 && !(flags & O_APPEND) && fstat(stream, &status) == 0 && S_ISREG(status.st_mode);
}

int output_forwarder_begin(struct output_forwarder *forwarder, const struct profile *profile,
			   struct error *err)
{
	int *writers = forwarder->writers;

	if (host_rootless() || profile->settings.userns == USERNS_HOST)
		return 0;
	if (needs_pipe(STDOUT_FILENO))
		TRY(stream_pipe_begin(&forwarder->pipes[STDOUT_FILENO], &writers[STDOUT_FILENO], err));
	if (!needs_pipe(STDERR_FILENO))
		return 0;
	if (writers[STDOUT_FILENO] < 0 || !fd_same_file(STDOUT_FILENO, STDERR_FILENO))
		return stream_pipe_begin(&forwarder->pipes[STDERR_FILENO], &writers[STDERR_FILENO], err);
	/* After 2>&1, only one pipe keeps the two in order. */
	writers[STDERR_FILENO] = fcntl(writers[STDOUT_FILENO], F_DUPFD_CLOEXEC, 3);
	return writers[STDERR_FILENO] < 0 ? fail_errno(err, "cannot pass on descriptor 2") : 0;
}

int output_forwarder_stream(const struct output_forwarder *forwarder, int stream)
{
	return forwarder->writers[stream] >= 0 ? forwarder->writers[stream] : stream;
}

int output_forwarder_finish(struct output_forwarder *forwarder, struct error *err)
{
	int code = 0;

	FOR_EACH_IN_ARRAY (pipe, forwarder->pipes) {
		stream_pipe_flush(pipe);
		code = code ?: pipe->error;
	}
	return code ? fail_code(err, code, "cannot write the command's output") : 0;
}

void output_forwarder_close(struct output_forwarder *forwarder)
{
	FOR_EACH_IN_ARRAY (pipe, forwarder->pipes)
		stream_pipe_close(pipe);
	FOR_EACH_IN_ARRAY (writer, forwarder->writers)
		fd_close(writer);
}
