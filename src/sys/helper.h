/*
 * Starting a helper. It is a program of its own, and gets a request and some descriptors, and nothing else:
 * no environment, no arguments of its caller's, no memory, no signal settings, no working directory.
 */
#pragma once

#include "libocispec/schema.h"
#include "sys/task.h"

enum {
	HELPER_CHANNEL = 3, /* to whoever started it */
	HELPER_REQUEST,     /* a file in memory */
	HELPER_FIRST_FD,    /* the others follow; one that was not given is closed */
};

#define HELPER_MAX_FDS 12

struct helper_call {
	int program;                 /* from helper_open */
	const char *name;            /* for messages, and as `ps` shows it */
	const char *label;           /* its only argument, or NULL */
	const struct schema *schema; /* NULL if it gets no request, or gets it through the channel */
	const void *request;
	const int *fds; /* -1 for those that it does not get */
	size_t fd_count;
};

/*
 * The helper is our child, in a session of its own, with /dev/null for its standard streams. Its first
 * message on `channel` is an error if it could not start.
 */
_must_check_ int helper_start(const struct helper_call *call, struct task *helper, int *channel,
			      struct error *err);
/* Waits for the MESSAGE_PROCEED with which a helper says that it is ready. */
_must_check_ int helper_await(const char *name, int channel, struct error *err);

/*
 * The second half of helper_start, for a process that is already in its place: it becomes the helper.
 * `channel` and `request` are descriptors. This returns only on failure, with `*kept` renumbered and open.
 */
_must_check_ int helper_exec(const struct helper_call *call, int channel, int request, int *kept,
			     struct error *err);

/* In the helper, before it opens anything: takes what it was handed. `request` must be zeroed. */
_must_check_ int helper_receive(const char *name, const struct schema *schema, void *request, int *fds,
				size_t fd_count, struct error *err);
/* Tells whoever started the helper why it cannot work, and returns the exit status. */
int helper_give_up(const struct error *failure);
