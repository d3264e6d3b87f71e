#include "protocol/init_messages.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sys/file.h"

#define MAX_ERRNO 4095
#define MAX_WAIT_STATUS 0xffff

static void add_strings(struct builder *out, char *const *strings, uint32_t *count)
{
	for (*count = 0; *strings; strings++, ++*count)
		builder_add(out, *strings, strlen(*strings) + 1);
}

int init_request_write(struct init_request header, const char *path, char *const *argv, char *const *envp)
{
	_cleanup_close_ int fd = memfd_create("request", MFD_CLOEXEC);
	struct builder text = { 0 };

	if (fd < 0)
		return negative_errno();
	builder_add(&text, path, strlen(path) + 1);
	add_strings(&text, argv, &header.argument_count);
	add_strings(&text, envp, &header.variable_count);
	TRY(fd_write_all(fd, &header, sizeof(header)));
	TRY(fd_write_all(fd, text.bytes, text.length));
	return fd_take(&fd);
}

bool init_message_is_valid(const struct init_message *message)
{
	int value = message->value;

	switch (message->type) {
	case INIT_START_FAILED:
	case INIT_EXEC_FAILED:
		return value > 0 && value <= MAX_ERRNO;
	case INIT_STOPPED:
	case INIT_KILLED:
	case INIT_MEASURED:
	case INIT_PAUSED:
	case INIT_WRITER:
	case INIT_DENIED:
		return true;
	case INIT_MET_LIMIT:
		return (value == INIT_LIMIT_MEMORY || value == INIT_LIMIT_PIDS) && message->count > 0 &&
		       message->count <= UINT32_MAX;
	case INIT_EXITED:
		return value >= 0 && value <= MAX_WAIT_STATUS &&
		       (WIFEXITED(value) || (WIFSIGNALED(value) && WTERMSIG(value) < NSIG));
	default:
		return false;
	}
}
