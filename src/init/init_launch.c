/* From a new child of a box's init to the command that its launch socket describes. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/init.h"
#include "protocol/packets.h"
#include "sys/syscalls.h"

/* The launch socket's number once the command's own descriptors are in place. */
#define LAUNCH INIT_COMMAND_FDS

_Noreturn static void give_up(int launch, enum init_message_type type, int status)
{
	struct init_message message = { .type = type, .value = errno };

	send(launch, &message, sizeof(message), MSG_NOSIGNAL);
	_exit(status);
}

/* Init's own descriptors are still open, so none that arrives has the number that another is to get. */
static bool receive_launch(int launch, int fds[INIT_COMMAND_FDS], struct command_line *line)
{
	for (;;) {
		int32_t number;
		int fd;

		errno = EPROTO;
		if (packet_receive(launch, MSG_DONTWAIT, &number, sizeof(number), &fd) != sizeof(number) ||
		    fd < 0)
			return false;
		if (number == INIT_LAUNCH_REQUEST)
			return command_line_read(fd, line);
		if (number < 0 || number >= INIT_COMMAND_FDS)
			return false;
		fds[number] = fd;
	}
}

static bool hand_over_terminal(int launch, int master)
{
	const struct init_message message = { .type = INIT_TERMINAL };
	char proceed;

	return packet_send(launch, &message, sizeof(message), master) && read(launch, &proceed, 1) == 1;
}

int pty_open(int *master)
{
	char path[32];
	unsigned number;

	*master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*master < 0 || ioctl(*master, TIOCSPTLCK, &(int){ 0 }) < 0)
		return -1;
	if (!in_gvisor)
		return ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (ioctl(*master, TIOCGPTN, &number) < 0)
		return -1;
	snprintf(path, sizeof(path), "/dev/pts/%u", number);
	return open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

static bool open_terminal(int launch, int fds[INIT_COMMAND_FDS])
{
	int master, terminal = pty_open(&master);

	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
		fds[stream] = fds[stream] < 0 ? terminal : fds[stream];
	return terminal >= 0 && setsid() >= 0 && ioctl(terminal, TIOCSCTTY, 0) == 0 &&
	       hand_over_terminal(launch, master);
}

/* After this the process has nothing of init's, so it may become dumpable. */
static bool place_descriptors(int launch, const int fds[INIT_COMMAND_FDS])
{
	close(INIT_FROM_MONITOR);
	close(HELPER_REQUEST);
	for (int number = 0; number < INIT_COMMAND_FDS; number++)
		if (fds[number] >= 0 && dup2(fds[number], number) < 0)
			return false;
	return dup3(launch, LAUNCH, O_CLOEXEC) == LAUNCH && sys_close_range(LAUNCH + 1, LAST_FD, 0) == 0;
}

_Noreturn static void end_as(int status)
{
	sigset_t fatal;

	if (WIFSIGNALED(status)) {
		sigemptyset(&fatal);
		sigaddset(&fatal, WTERMSIG(status));
		kill(getpid(), WTERMSIG(status));
		sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	}
	_exit(WEXITSTATUS(status));
}

/*
 * A terminal's session has a leader besides the command. Otherwise the kernel would ignore Ctrl-Z, and would
 * hang up on whatever the command leaves running. The leader stops and ends as the command does.
 */
_Noreturn static void lead_session(pid_t command)
{
	siginfo_t signal;
	sigset_t all;
	int status;

	sigfillset(&all);
	sys_close_range(STDIN_FILENO + 1, LAST_FD, 0);
	for (;;) {
		if (sigwaitinfo(&all, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_pid == 1)
			signal_command(command, signal.si_signo);
		if (waitpid(command, &status, WNOHANG | WUNTRACED) != command)
			continue;
		if (!WIFSTOPPED(status))
			break;
		kill(getpid(), SIGSTOP);
	}
	tcsetpgrp(STDIN_FILENO, getpid());
	end_as(status);
}

static bool enter_own_group(bool has_terminal)
{
	pid_t command = has_terminal ? fork() : 0;

	if (command > 0)
		lead_session(command);
	return command == 0 && setpgid(0, 0) == 0 &&
	       (!has_terminal || tcsetpgrp(STDIN_FILENO, getpid()) == 0);
}

static bool add_variables(char **variables)
{
	for (; *variables; variables++)
		if (putenv(*variables) != 0)
			return false;
	return true;
}

/* As execvp, which would also hand a file that the kernel refuses to a shell. */
static void execute(char **argv)
{
	const char *search = getenv("PATH") ?: "";
	char path[PATH_MAX];

	if (strchr(argv[0], '/')) {
		execv(argv[0], argv);
		return;
	}
	for (size_t length; *search; search += length + (search[length] == ':')) {
		length = strcspn(search, ":");
		if (length == 0 ||
		    snprintf(path, sizeof(path), "%.*s/%s", (int)length, search, argv[0]) >= PATH_MAX)
			continue;
		execv(path, argv);
		if (errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != ELOOP)
			return;
	}
	errno = ENOENT;
}

void launch_command(uint64_t number, int launch)
{
	int fds[INIT_COMMAND_FDS] = { [0 ... INIT_COMMAND_FDS - 1] = -1 };
	struct command_line box, line;
	sigset_t none;

	if (!processes_mark(number) || !command_line_read(HELPER_REQUEST, &box) ||
	    !receive_launch(launch, fds, &line) ||
	    (line.request->has_terminal && !open_terminal(launch, fds)) || !place_descriptors(launch, fds))
		give_up(launch, INIT_START_FAILED, EXIT_FAILURE);
	if (!enter_own_group(line.request->has_terminal) || !add_variables(box.envp) ||
	    !add_variables(line.envp))
		give_up(LAUNCH, INIT_START_FAILED, EXIT_FAILURE);
	/* An absolute directory works even if an earlier command has shut or removed the box's own. */
	if (chdir(box.path) < 0 && *line.path != '/')
		give_up(LAUNCH, INIT_CWD_FAILED, EXIT_FAILURE);
	if (*line.path && chdir(line.path) < 0)
		give_up(LAUNCH, INIT_CWD_FAILED, EXIT_FAILURE);
	volunteer_for_oom_killer();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (line.request->tells_pid)
		send(LAUNCH, &(struct init_message){ .type = INIT_PID, .value = getpid() },
		     sizeof(struct init_message), MSG_NOSIGNAL);
	if (line.argv[0] && line.request->program == INIT_PROGRAM_FILE) {
		close(LAUNCH);
		file_run(line.argv);
	}
	if (line.argv[0] &&
	    (line.request->program == INIT_PROGRAM_PACK || line.request->program == INIT_PROGRAM_UNPACK)) {
		close(LAUNCH);
		copy_run(line.request->program, line.argv);
	}
	errno = ENOSYS;
	if (line.request->program != INIT_PROGRAM_EXECVE || !line.argv[0])
		give_up(LAUNCH, INIT_START_FAILED, EXIT_FAILURE);
	execute(line.argv);
	give_up(LAUNCH, INIT_EXEC_FAILED,
		errno == ENOENT || errno == ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}
