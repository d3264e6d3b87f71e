#pragma once

#include "protocol/link.h"
#include "protocol/packets.h"
#include "protocol/wall_messages.h"

/* host_link.c */

void host_link_begin(int stream);
/* Takes the socket, which holds all of the session's first packets. */
void host_link_add_session(int socket);
/* Accepts the sessions of `exec` on `listener`, until the link ends. */
void host_link_serve(int listener);

/* engine_log.c: one line of plain characters, which may be empty. It lasts until the next call. */
const char *engine_log_reason(int log);

/* shared_streams.c: as read(2) and write(2), with EAGAIN in place of a wait. */
bool shared_streams_begin(void);
ssize_t shared_stream_read(int fd, void *bytes, size_t length);
ssize_t shared_stream_write(int fd, const void *bytes, size_t length);
