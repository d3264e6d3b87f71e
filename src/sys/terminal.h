/* Carries bytes between our standard streams and a container's pty. With a master of -1 it does nothing. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

#define TERMINAL_WATCHES 2

struct terminal {
	int master;
	bool input_ended, output_ended;
	char pending[4096]; /* typed, and not yet taken by the pty */
	size_t pending_length;
	bool is_terminal, in_background, is_raw; /* of our stdin */
	bool typed_interrupt, typed_suspend;     /* the latest input had Ctrl-C, or Ctrl-Z */
	struct termios saved;
};

/* Before the program runs, so that it starts with our window size and keys. */
void terminal_prepare(int master);
void terminal_copy_window_size(int master);

void terminal_begin(struct terminal *terminal, int master);
/* Takes our terminal while we are in its foreground, and leaves it alone otherwise. */
void terminal_watch(struct terminal *terminal, struct pollfd watched[TERMINAL_WATCHES]);
void terminal_move(struct terminal *terminal, const struct pollfd watched[TERMINAL_WATCHES]);
int terminal_timeout_ms(const struct terminal *terminal); /* for poll */
/* Puts our terminal back as it was, until the next terminal_watch. */
void terminal_release(struct terminal *terminal);
/* Passes on what the pty still holds, and puts our terminal back as it was. */
void terminal_end(struct terminal *terminal);
