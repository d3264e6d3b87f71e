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
	bool is_terminal, in_background, is_raw; /* of our stdin */
	bool typed_interrupt, typed_suspend;     /* the latest input had Ctrl-C, or Ctrl-Z */
	struct termios saved;
};

/* Before the program runs, so that it starts with our window size and keys. */
void relay_prepare(int master);
void relay_copy_window_size(int master);

void relay_begin(struct relay *relay, int master);
/* Takes our terminal while we are in its foreground, and leaves it alone otherwise. */
void relay_watch(struct relay *relay, struct pollfd watched[RELAY_WATCHES]);
void relay_move(struct relay *relay, const struct pollfd watched[RELAY_WATCHES]);
int relay_patience_ms(const struct relay *relay); /* for poll */
/* Puts our terminal back as it was, until the next relay_watch. */
void relay_release_terminal(struct relay *relay);
/* Passes on what the pty still holds, and puts our terminal back as it was. */
void relay_end(struct relay *relay);
