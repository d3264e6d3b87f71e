#include "sys/terminal.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/list.h"
#include "sys/file.h"

/* More than a pty can hold, so that only a process that outlived the main one is cut short. */
#define LAST_READS 64
/* `fg` sends no signal to a job that is already running, so we have to look for ourselves. */
#define FOREGROUND_CHECK_MS 100

void terminal_copy_window_size(int master)
{
	struct winsize size;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (ioctl(fd, TIOCGWINSZ, &size) == 0) {
			ioctl(master, TIOCSWINSZ, &size);
			return;
		}
}

void terminal_prepare(int master)
{
	static const int keys[] = { VINTR, VQUIT, VSUSP, VERASE, VWERASE, VKILL, VEOF };
	struct termios modes, ours;
	bool is_terminal = tcgetattr(STDIN_FILENO, &ours) == 0;

	terminal_copy_window_size(master);
	if (tcgetattr(master, &modes) < 0)
		return;
	/* Copy only the keys. While we are in the background, the other modes are those of the shell's line
	 * editor. */
	if (is_terminal) {
		FOR_EACH_IN_ARRAY (key, keys)
			modes.c_cc[*key] = ours.c_cc[*key];
		modes.c_iflag |= ours.c_iflag & IUTF8;
	}
	/* Only a terminal that we have made raw needs carriage returns. */
	if (!is_terminal || !isatty(STDOUT_FILENO))
		modes.c_oflag &= ~(tcflag_t)ONLCR;
	tcsetattr(master, TCSANOW, &modes);
}

void terminal_begin(struct terminal *terminal, int master)
{
	*terminal =
		(struct terminal){ .master = master, .input_ended = master < 0, .output_ended = master < 0 };
	if (master < 0)
		return;
	fcntl(master, F_SETFL, O_NONBLOCK);
	terminal->is_terminal = isatty(STDIN_FILENO);
}

static void take_terminal(struct terminal *terminal)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	terminal->in_background = foreground > 0 && foreground != getpgrp();
	if (terminal->in_background || tcgetattr(STDIN_FILENO, &terminal->saved) < 0)
		return;

	struct termios raw = terminal->saved;

	cfmakeraw(&raw);
	if (!isatty(STDOUT_FILENO))
		raw.c_oflag = terminal->saved.c_oflag;
	terminal->is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void terminal_release(struct terminal *terminal)
{
	if (terminal->is_raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &terminal->saved);
	terminal->is_raw = false;
}

int terminal_timeout_ms(const struct terminal *terminal)
{
	return terminal->in_background ? FOREGROUND_CHECK_MS : -1;
}

void terminal_watch(struct terminal *terminal, struct pollfd watched[TERMINAL_WATCHES])
{
	bool waiting = terminal->pending_length > 0;

	if (terminal->is_terminal && !terminal->is_raw)
		take_terminal(terminal);
	watched[0] = (struct pollfd){ .fd = terminal->input_ended || terminal->in_background || waiting
						    ? -1
						    : STDIN_FILENO,
				      .events = POLLIN };
	watched[1] = (struct pollfd){ .fd = terminal->output_ended ? -1 : terminal->master,
				      .events = waiting ? POLLIN | POLLOUT : POLLIN };
}

/* Output that our own stdout refuses is dropped, so that the process is not left blocked. */
static bool move_output(struct terminal *terminal)
{
	char chunk[16 * KIB];
	ssize_t count = read(terminal->master, chunk, sizeof(chunk));

	terminal->output_ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
	return count > 0 && fd_write_all(STDOUT_FILENO, chunk, (size_t)count) == 0;
}

static bool is_pending(const struct terminal *terminal, int key)
{
	return terminal->is_raw && terminal->saved.c_cc[key] != _POSIX_VDISABLE &&
	       memchr(terminal->pending, terminal->saved.c_cc[key], terminal->pending_length);
}

void terminal_move(struct terminal *terminal, const struct pollfd watched[TERMINAL_WATCHES])
{
	if (watched[0].revents) {
		ssize_t count = read(STDIN_FILENO, terminal->pending, sizeof(terminal->pending));

		terminal->pending_length = count > 0 ? (size_t)count : 0;
		terminal->input_ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
		terminal->typed_interrupt = is_pending(terminal, VINTR);
		terminal->typed_suspend = is_pending(terminal, VSUSP);
	}
	if (terminal->pending_length > 0) {
		ssize_t count = write(terminal->master, terminal->pending, terminal->pending_length);

		if (count > 0) {
			terminal->pending_length -= (size_t)count;
			memmove(terminal->pending, terminal->pending + count, terminal->pending_length);
		}
	}
	if (watched[1].revents & ~POLLOUT)
		move_output(terminal);
}

void terminal_end(struct terminal *terminal)
{
	for (int reads = 0; terminal->master >= 0 && reads < LAST_READS && move_output(terminal); reads++)
		;
	terminal_release(terminal);
}
