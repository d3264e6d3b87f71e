/*
 * Stands on the host for a process that runs behind a wall: it passes signals on, and exits as that does.
 * The one for a container's first process also forks the link. Neither has a capability.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sys/channel.h"
#include "sys/stamp.h"
#include "wall_proxy/wall_proxy.h"

PROGRAM_STAMP("wall-proxy");

#define PROXY_FD(name) (HELPER_FIRST_FD + WALL_FD_##name)
#define LAST_WORDS_MS 1000
#define EXIT_KILLED (128 + SIGKILL)

static struct init_request request;
static bool is_first, has_monitor;
static int session;
static int errors = -1; /* the first process's stderr */

/* The link may end a moment before the engine says why. */
static const char *engines_words(void)
{
	if (!is_first)
		return "";
	poll(&(struct pollfd){ .fd = PROXY_FD(ENGINE_PIDFD), .events = POLLIN }, 1, LAST_WORDS_MS);
	return engine_log_reason(PROXY_FD(ENGINE_LOG));
}

_Noreturn static void fail_to_start(const char *what, const char *reason)
{
	struct channel_packet packet = { .type = MESSAGE_FAILED, .value = ECHILD };

	snprintf(packet.text, sizeof(packet.text), "%s: %s", what, reason);
	packet_send(HELPER_CHANNEL, &packet, sizeof(packet), -1);
	_exit(1);
}

static bool give(int32_t number, int fd)
{
	return packet_send(session, &number, sizeof(number), fd);
}

static bool give_streams(void)
{
	struct stat input, stream;

	if (fstat(STDIN_FILENO, &input) < 0 || (request.has_terminal && !give(WALL_TERMINAL, STDIN_FILENO)))
		return false;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		bool is_terminal = request.has_terminal && fstat(fd, &stream) == 0 &&
				   stream.st_dev == input.st_dev && stream.st_ino == input.st_ino;

		if (!is_terminal && !give(fd, fd))
			return false;
	}
	return !has_monitor || (give(WALL_FROM_MONITOR, PROXY_FD(FROM_MONITOR)) &&
				give(WALL_TO_MONITOR, PROXY_FD(TO_MONITOR)));
}

/* Whoever reads a stream must see it end when the workload closes it. */
static void let_go_of_streams(void)
{
	if (is_first && request.argument_count > 0)
		errors = dup(STDERR_FILENO);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(PROXY_FD(SETUP), fd);
}

/* The monitor kills the container when these end, so we hold them while there may be a failure to tell. */
static void let_go_of_monitor(void)
{
	if (has_monitor) {
		close(PROXY_FD(FROM_MONITOR));
		close(PROXY_FD(TO_MONITOR));
	}
}

static bool fork_link(int first_session)
{
	struct rlimit files;
	pid_t child = fork();

	if (child == 0) {
		close(session);
		close(errors);
		let_go_of_monitor();
		close(HELPER_CHANNEL);
		if (getrlimit(RLIMIT_NOFILE, &files) == 0)
			setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
		if (!shared_streams_begin())
			_exit(1);
		host_link_begin(PROXY_FD(LINK));
		host_link_add_session(first_session);
		host_link_serve(PROXY_FD(SOCKET));
		_exit(0);
	}
	close(PROXY_FD(LINK));
	return child > 0;
}

static bool open_session(void)
{
	int ends[2];

	if (pread(HELPER_REQUEST, &request, sizeof(request), 0) < 0 ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
		return false;
	session = ends[0];
	if (!give(WALL_SETUP, PROXY_FD(SETUP)) || !give_streams() || !give(WALL_REQUEST, HELPER_REQUEST))
		return false;
	let_go_of_streams();
	return (is_first ? fork_link(ends[1]) : packet_send(PROXY_FD(SOCKET), "", 1, ends[1])) &&
	       close(ends[1]) == 0 && close(PROXY_FD(SOCKET)) == 0;
}

/* False if the link has ended, or the engine has. ECONNRESET comes once, ahead of what is still queued. */
static bool hear(struct init_message *message)
{
	ssize_t count = recv(session, message, sizeof(*message), MSG_DONTWAIT);

	if (count < 0 && errno == ECONNRESET)
		count = recv(session, message, sizeof(*message), MSG_DONTWAIT);
	return count == sizeof(*message);
}

static void await_start(struct pollfd *watched)
{
	struct wall_setup setup = { 0 };
	struct init_message answer;
	char reason[256];

	if (pread(PROXY_FD(SETUP), &setup, sizeof(setup), 0) < 0 ||
	    poll(watched, 2, (int)setup.start_seconds * 1000) == 0) {
		snprintf(reason, sizeof(reason), "no answer in %u seconds; %s", setup.start_seconds,
			 *engines_words() ? engines_words() : "see `agentbox doctor`");
		fail_to_start("the kernel behind the wall did not start the process", reason);
	}
	if (!hear(&answer))
		fail_to_start("the isolation engine ended before the process could start",
			      *engines_words() ? engines_words()
					       : "it gave no reason; \"memory\" may be too low");
	if (answer.type != WALL_STARTED)
		fail_to_start("cannot set the process up behind the wall", strerror(answer.value));
	close(HELPER_CHANNEL);
}

/* The engine has failed, or was killed as at the memory limit, and has taken the workload along. */
_Noreturn static void end_with_engine(void)
{
	if (*engines_words())
		dprintf(errors, "agentbox: the isolation engine ended: %s\n", engines_words());
	_exit(EXIT_KILLED);
}

static void pass_signal_on(int signals)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		_exit(1);

	bool is_queued = (int)info.ssi_signo == WALL_SIGNAL && info.ssi_code == SI_QUEUE;
	struct init_message message = {
		.type = is_queued && (info.ssi_int & WALL_SIGNAL_FOR_ALL) ? WALL_SIGNAL_ALL : INIT_SIGNAL,
		.value = is_queued ? info.ssi_int & ~WALL_SIGNAL_FOR_ALL : (int)info.ssi_signo,
	};

	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	/* The one is about our own children, and the link tells of a terminal's size. */
	if (is_queued || (message.value != SIGCHLD && !(message.value == SIGWINCH && request.has_terminal)))
		send(session, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

int main(void)
{
	struct init_message message;
	sigset_t all;

	is_first = fcntl(PROXY_FD(LINK), F_GETFD) >= 0;
	has_monitor = fcntl(PROXY_FD(FROM_MONITOR), F_GETFD) >= 0;
	prctl(PR_SET_NAME, WALL_PROXY_NAME, 0, 0, 0);
	sigfillset(&all);

	int signals = sigprocmask(SIG_BLOCK, &all, NULL) < 0 ? -1 : signalfd(-1, &all, 0);

	if (signals < 0 || !open_session())
		fail_to_start("cannot reach the other side of the wall", strerror(errno));

	struct pollfd watched[] = { { .fd = session, .events = POLLIN },
				    { .fd = is_first ? PROXY_FD(ENGINE_PIDFD) : -1, .events = POLLIN },
				    { .fd = signals, .events = POLLIN } };

	await_start(watched);
	let_go_of_monitor();
	for (;;) {
		if (poll(watched, ARRAY_SIZE(watched), -1) < 0 && errno != EINTR)
			return 1;
		if (watched[2].revents)
			pass_signal_on(signals);
		if (!watched[0].revents && !watched[1].revents)
			continue;
		if (!hear(&message))
			end_with_engine();
		if (message.type == INIT_EXITED)
			return WIFSIGNALED(message.value) ? 128 + WTERMSIG(message.value)
							  : WEXITSTATUS(message.value);
	}
}
