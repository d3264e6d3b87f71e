#include "sys/helper.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/log.h"
#include "sys/channel.h"
#include "sys/file.h"
#include "sys/syscalls.h"

#define FIRST_UNUSED_FD (HELPER_FIRST_FD + HELPER_MAX_FDS)

#ifdef SANITIZED
/* The leak check needs ptrace and /proc, which a helper gives up, and no variable can reach it to say so. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}
#endif

static int move_out_of_the_way(int *fd)
{
	if (*fd < 0 || *fd >= FIRST_UNUSED_FD)
		return 0;

	int moved = fcntl(*fd, F_DUPFD_CLOEXEC, FIRST_UNUSED_FD);

	if (moved < 0)
		return negative_errno();
	*fd = moved;
	return 0;
}

static int move_all_out_of_the_way(int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		TRY(move_out_of_the_way(&fds[i]));
	return 0;
}

/* Gives `fds` the numbers from HELPER_CHANNEL up, and has execve close every other from there on. */
static int renumber(int *fds, size_t count)
{
	TRY(move_all_out_of_the_way(fds, count));
	if (sys_close_range(HELPER_CHANNEL, UINT_MAX, CLOSE_RANGE_ON_EXEC) < 0)
		return negative_errno();
	for (size_t i = 0; i < count; i++)
		if (fds[i] >= 0 && dup2(fds[i], HELPER_CHANNEL + (int)i) < 0)
			return negative_errno();
	return 0;
}

int helper_exec(const struct helper_call *call, int channel, int request, int *kept, struct error *err)
{
	int fds[2 + HELPER_MAX_FDS] = { channel, request }, program = call->program;
	const char *argv[] = { call->name, call->label, NULL }, *no_variables[] = { NULL };

	for (size_t i = 0; i < call->fd_count; i++)
		fds[2 + i] = call->fds[i];

	int result = move_out_of_the_way(kept) ?: move_out_of_the_way(&program) ?: renumber(fds, 2 + call->fd_count);

	if (result < 0)
		return fail_code(err, result, "cannot hand %s its descriptors", call->name);
	syscall(SYS_execveat, program, "", argv, no_variables, AT_EMPTY_PATH);
	return fail_errno(err, "cannot run %s", call->name);
}

/* Engines wait for the streams that they gave `create` to close, so a helper must not hold them. */
static int detach(struct helper_call *call, int *fds, struct error *err)
{
	for (size_t i = 0; i < call->fd_count; i++)
		fds[i] = call->fds[i];
	call->fds = fds;

	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	/* A standard stream may be among the descriptors that it gets. */
	int result = null < 0 ? negative_errno() : move_all_out_of_the_way(fds, call->fd_count);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && result == 0; fd++)
		result = dup2(null, fd) < 0 ? negative_errno() : 0;
	if (result < 0 || setsid() < 0 || chdir("/") < 0)
		return fail_code(err, result ?: errno, "cannot detach %s", call->name);
	signals_reset();
	return 0;
}

struct helper_launch {
	struct helper_call call;
	int channel, request;
};

static int become_helper(void *argument)
{
	struct helper_launch *launch = argument;
	int fds[HELPER_MAX_FDS];
	struct error err;

	if (detach(&launch->call, fds, &err) < 0 ||
	    helper_exec(&launch->call, launch->channel, launch->request, &launch->channel, &err) < 0)
		channel_send_error(launch->channel, &err);
	return EXIT_FAILURE;
}

int helper_start(const struct helper_call *call, struct task *helper, int *channel, struct error *err)
{
	_cleanup_close_ int request = -1, ours = -1, theirs = -1;

	if (call->schema && (request = document_to_fd(call->schema, call->request)) < 0)
		return fail_code(err, request, "cannot write the request for %s", call->name);
	TRY(channel_make(&ours, &theirs, err));

	struct helper_launch launch = { .call = *call, .channel = theirs, .request = request };

	TRY(task_spawn(become_helper, &launch, helper, err));
	*channel = fd_take(&ours);
	return 0;
}

int helper_await(const char *name, int channel, struct error *err)
{
	_cleanup_(message_close) struct message message = MESSAGE_INIT;

	TRY(channel_receive(channel, &message, err));
	return message.type == MESSAGE_PROCEED ? 0 : fail(err, ECHILD, "%s died during set-up", name);
}

int helper_receive(const char *name, const struct schema *schema, void *request, int *fds, size_t fd_count,
		   struct error *err)
{
	_cleanup_close_ int file = schema ? HELPER_REQUEST : -1;

	if (fcntl(HELPER_CHANNEL, F_SETFD, FD_CLOEXEC) < 0) {
		log_error("%s is started by agentbox itself, and not by hand", name);
		return fail_errno(err, "%s has no channel", name);
	}
	for (size_t i = 0; i < fd_count; i++) {
		fds[i] = HELPER_FIRST_FD + (int)i;
		if (fcntl(fds[i], F_SETFD, FD_CLOEXEC) == 0)
			continue;
		if (errno != EBADF)
			return fail_errno(err, "%s cannot take its descriptors", name);
		fds[i] = -1;
	}
	prctl(PR_SET_NAME, name, 0, 0, 0);
	signal(SIGPIPE, SIG_IGN);
	return schema ? document_from_fd(file, "a helper's request", schema, request, err) : 0;
}

int helper_give_up(const struct error *failure)
{
	channel_send_error(HELPER_CHANNEL, failure);
	return EXIT_FAILURE;
}
