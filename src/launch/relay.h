/* Carries bytes between our standard streams and a container's pty. With a master of -1 it does nothing. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

#define RELAY_WATCHES 2

struct relay {
	int master;
	bool input_ended, output_ended;
	char pending[4096]; /* typed, and not yet taken by the pty */
	size_t pending_length;
	bool restore;
	struct termios saved;
};

/* Before the program runs, so that it starts with the right window size. */
void relay_prepare(int master);
void relay_copy_window_size(int master);

void relay_begin(struct relay *relay, int master);
void relay_watch(const struct relay *relay, struct pollfd watched[RELAY_WATCHES]);
void relay_move(struct relay *relay, const struct pollfd watched[RELAY_WATCHES]);
/* Passes on what the pty still holds, and puts our terminal back as it was. */
void relay_end(struct relay *relay);
