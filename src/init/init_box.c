/* A box's init: it stays, and starts any number of commands. */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/init.h"
#include "protocol/packets.h"

/* Twice the monitor's number, as one that it has killed may take a while to exit. */
static struct running_command {
	uint64_t number; /* 0 for a free slot */
	pid_t pid;
	uint64_t reaped_cpu_us; /* of its processes that became our children */
} commands[2 * BOX_MAX_COMMANDS];

static uint64_t newest;
static bool paused;

static struct running_command *with_number(uint64_t number)
{
	FOR_EACH_IN_ARRAY (command, commands)
		if (command->number == number)
			return command;
	return NULL;
}

static struct running_command *with_pid(pid_t pid)
{
	FOR_EACH_IN_ARRAY (command, commands)
		if (command->number && command->pid == pid)
			return command;
	return NULL;
}

static void answer(enum init_message_type type, uint64_t command, int value, uint64_t cpu_us)
{
	tell_monitor(
		(struct init_message){ .type = type, .value = value, .cpu_us = cpu_us, .command = command });
}

static void start(uint64_t number, int launch)
{
	struct running_command *command = with_number(0);
	pid_t pid = command && launch >= 0 ? fork() : -1;

	newest = number;
	if (pid == 0)
		launch_command(number, launch);
	if (pid > 0)
		*command = (struct running_command){ .number = number, .pid = pid };
	else
		answer(INIT_START_FAILED, number, !command ? EAGAIN : launch < 0 ? EMFILE : errno, 0);
}

static void reap_one(pid_t pid)
{
	struct running_command *command = with_pid(pid);
	/* The mark can be read only until the process is reaped. */
	uint64_t number = command ? command->number : process_command(pid);
	struct running_command *owner = number ? with_number(number) : NULL;
	struct rusage usage;
	int status;

	if (wait4(pid, &status, WNOHANG | WUNTRACED | __WALL, &usage) != pid)
		return;
	if (WIFSTOPPED(status)) {
		if (command && !paused)
			answer(INIT_STOPPED, number, 0, 0);
		return;
	}
	if (owner)
		owner->reaped_cpu_us += usage_cpu_us(&usage);
	if (command) {
		answer(INIT_EXITED, number, status, command->reaped_cpu_us);
		command->number = 0;
	}
}

/* Only so many, so that a stream of orphans cannot keep the monitor's messages waiting. */
static bool reap_some(void)
{
	for (int left = 64; left > 0; left--) {
		siginfo_t child = { .si_pid = 0 };

		if (waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0 ||
		    !child.si_pid)
			return false;
		reap_one(child.si_pid);
	}
	return true;
}

/* Any process in the box can send one, and can make it look as if it came from outside. */
static void discard_signal(int signals)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info))
		_exit(1);
}

static void obey(const struct init_message *message, int fd)
{
	const struct running_command *command = message->command ? with_number(message->command) : NULL;

	switch (message->type) {
	case INIT_RUN:
		start(message->command, fd);
		break;
	case INIT_SIGNAL:
		signal_command(command ? command->pid : -1, message->value);
		break;
	case INIT_KILL:
		/* One call ends a fork bomb that has stayed in its group. The pid covers one not yet marked.
		 */
		if (command) {
			kill(-command->pid, SIGKILL);
			kill(command->pid, SIGKILL);
		}
		bool is_sure = processes_kill(message->command, newest);

		reap_some();
		answer(INIT_KILLED, message->command, is_sure, 0);
		break;
	case INIT_MEASURE:
		if (command)
			answer(INIT_MEASURED, command->number, 0,
			       command->reaped_cpu_us + processes_cpu_us(command->number));
		break;
	case INIT_PAUSE:
		paused = message->value;
		kill(-1, paused ? SIGSTOP : SIGCONT);
		answer(INIT_PAUSED, 0, paused, 0);
		break;
	case INIT_FIND_WRITER:
		answer(INIT_WRITER, processes_find_writer(), 0, 0);
		break;
	default:
		break;
	}
}

static void take_message(void)
{
	struct init_message message;
	int fd;

	/* The end of the stream is how the monitor ends a box, and so is the monitor's death. */
	if (packet_receive(INIT_FROM_MONITOR, MSG_DONTWAIT, &message, sizeof(message), &fd) !=
	    sizeof(message))
		_exit(0);
	obey(&message, fd);
	if (fd >= 0)
		close(fd);
}

void box_serve(int signals)
{
	for (;;) {
		struct pollfd watched[] = { { .fd = INIT_FROM_MONITOR, .events = POLLIN },
					    { .fd = signals, .events = POLLIN } };

		if (poll(watched, ARRAY_SIZE(watched), reap_some() ? 0 : -1) < 0 && errno != EINTR)
			_exit(1);
		if (watched[0].revents)
			take_message();
		if (watched[1].revents)
			discard_signal(signals);
	}
}
