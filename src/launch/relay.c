#include "launch/relay.h"

#include <string.h>
#include <sys/ioctl.h>

#include "base/list.h"
#include "sys/file.h"

/* More than a pty can hold, so that only a process that outlived the main one is cut short. */
#define LAST_READS 64
/* A shell that brings a running job to the foreground sends it nothing. */
#define FOREGROUND_CHECK_MS 100

void relay_copy_window_size(int master)
{
	struct winsize size;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (ioctl(fd, TIOCGWINSZ, &size) == 0) {
			ioctl(master, TIOCSWINSZ, &size);
			return;
		}
}

void relay_prepare(int master)
{
	static const int keys[] = { VINTR, VQUIT, VSUSP, VERASE, VWERASE, VKILL, VEOF };
	struct termios modes, ours;
	bool is_terminal = tcgetattr(STDIN_FILENO, &ours) == 0;

	relay_copy_window_size(master);
	if (tcgetattr(master, &modes) < 0)
		return;
	/* Not the other modes: while we are in the background, they are the shell's line editor's. */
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

void relay_begin(struct relay *relay, int master)
{
	*relay = (struct relay){ .master = master, .input_ended = master < 0, .output_ended = master < 0 };
	if (master < 0)
		return;
	fcntl(master, F_SETFL, O_NONBLOCK);
	relay->is_terminal = isatty(STDIN_FILENO);
}

static void take_terminal(struct relay *relay)
{
	pid_t foreground = tcgetpgrp(STDIN_FILENO);

	relay->in_background = foreground > 0 && foreground != getpgrp();
	if (relay->in_background || tcgetattr(STDIN_FILENO, &relay->saved) < 0)
		return;

	struct termios raw = relay->saved;

	cfmakeraw(&raw);
	if (!isatty(STDOUT_FILENO))
		raw.c_oflag = relay->saved.c_oflag;
	relay->is_raw = tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void relay_release_terminal(struct relay *relay)
{
	if (relay->is_raw)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &relay->saved);
	relay->is_raw = false;
}

int relay_patience_ms(const struct relay *relay)
{
	return relay->in_background ? FOREGROUND_CHECK_MS : -1;
}

void relay_watch(struct relay *relay, struct pollfd watched[RELAY_WATCHES])
{
	bool waiting = relay->pending_length > 0;

	if (relay->is_terminal && !relay->is_raw)
		take_terminal(relay);
	watched[0] =
		(struct pollfd){ relay->input_ended || relay->in_background || waiting ? -1 : STDIN_FILENO,
				 POLLIN };
	watched[1] = (struct pollfd){ relay->output_ended ? -1 : relay->master,
				      waiting ? POLLIN | POLLOUT : POLLIN };
}

/* Output that our own stdout refuses is dropped, so that the process is not left blocked. */
static bool move_output(struct relay *relay)
{
	char chunk[16 * KIB];
	ssize_t count = read(relay->master, chunk, sizeof(chunk));

	relay->output_ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
	return count > 0 && fd_write_all(STDOUT_FILENO, chunk, (size_t)count) == 0;
}

static bool is_pending(const struct relay *relay, int key)
{
	return relay->is_raw && relay->saved.c_cc[key] != _POSIX_VDISABLE &&
	       memchr(relay->pending, relay->saved.c_cc[key], relay->pending_length);
}

void relay_move(struct relay *relay, const struct pollfd watched[RELAY_WATCHES])
{
	if (watched[0].revents) {
		ssize_t count = read(STDIN_FILENO, relay->pending, sizeof(relay->pending));

		relay->pending_length = count > 0 ? (size_t)count : 0;
		relay->input_ended = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
		relay->typed_interrupt = is_pending(relay, VINTR);
		relay->typed_suspend = is_pending(relay, VSUSP);
	}
	if (relay->pending_length > 0) {
		ssize_t count = write(relay->master, relay->pending, relay->pending_length);

		if (count > 0) {
			relay->pending_length -= (size_t)count;
			memmove(relay->pending, relay->pending + count, relay->pending_length);
		}
	}
	if (watched[1].revents & ~POLLOUT)
		move_output(relay);
}

void relay_end(struct relay *relay)
{
	for (int reads = 0; relay->master >= 0 && reads < LAST_READS && move_output(relay); reads++)
		;
	relay_release_terminal(relay);
}
