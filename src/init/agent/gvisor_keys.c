/* gVisor's pty sends the signal for Ctrl-C, Ctrl-\ and Ctrl-Z even in raw mode, and leaves the key in the
 * input. */
#include <termios.h>
#include <unistd.h>

#include "init/agent/agent.h"

static const int keys[] = { VINTR, VQUIT, VSUSP };

/* With the keys turned off while it passes. */
static ssize_t type_as_data(int master, const struct termios *modes, char key)
{
	struct termios without_keys = *modes;

	FOR_EACH_IN_ARRAY (index, keys)
		without_keys.c_cc[*index] = (cc_t)~key;
	ioctl(master, TCSETS, &without_keys);

	ssize_t count = write(master, &key, 1);

	ioctl(master, TCSETS, modes);
	return count;
}

/* Changing the modes would race with whoever gets the signal, so the key is erased instead. */
static ssize_t type_as_signal(const struct link_channel *pty, const struct termios *modes, char key)
{
	const char and_erase[] = { key, (char)modes->c_cc[VERASE] };

	return write(pty->fd, and_erase, modes->c_lflag & ICANON ? 2 : 1) < 0 ? -1 : 1;
}

ssize_t gvisor_type(struct link_channel *pty, const char *bytes, size_t length)
{
	struct termios modes = { 0 }; /* the kernel's is the start of this */
	size_t plain = length;

	if (ioctl(pty->fd, TCGETS, &modes) < 0)
		return -1;
	FOR_EACH_IN_ARRAY (index, keys) {
		const char *found = memchr(bytes, modes.c_cc[*index], plain);

		plain = found ? (size_t)(found - bytes) : plain;
	}
	if (plain > 0)
		return write(pty->fd, bytes, plain);
	return (modes.c_lflag & ISIG) && *bytes != _POSIX_VDISABLE ? type_as_signal(pty, &modes, *bytes)
								   : type_as_data(pty->fd, &modes, *bytes);
}
