/*
 * The agent is init's program, as the first process of the kernel behind a wall. It is root there, holds the
 * link, and starts the processes that the runtime would have. They get a pid namespace that it is not in.
 */
#pragma once

#include "init/init.h"
#include "protocol/link.h"
#include "protocol/wall_messages.h"

/* agent_link.c. Returns the exit status. */
int agent_run(int stream);

/* agent_ordering.c: what tells of an end does not overtake the output that came before it. */

void ordering_send_packet(struct link_channel *channel, const struct link_packet *packet, uint32_t carried);
void ordering_send_bytes(struct link_channel *channel, const char *bytes, size_t length);
/* Sends what need wait no longer. */
void ordering_release(void);

/* agent_sessions.c */

#define MAX_SESSIONS 512

/* Takes the socket. */
void session_begin(int socket);
/* Fills in at most MAX_SESSIONS, and returns how many. */
size_t sessions_watch(struct pollfd *watched);
void sessions_hear(const struct pollfd *watched, size_t count);
void sessions_reap(void);

/* agent_process.c: in a new child. */

struct session_fds {
	int setup, request;
	int numbered[WALL_DESCRIPTOR_LIMIT];
};

_Noreturn void process_become(int session, const struct session_fds *fds);

/* gvisor_keys.c: as write(2) to a pty's master. */
ssize_t gvisor_type(struct link_channel *pty, const char *bytes, size_t length);

/* For a file of the kernel's, which takes its text in one write. */
bool agent_write_file(int dir, const char *path, const char *text);
