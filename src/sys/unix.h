/* Unix sockets. Functions return a descriptor, a count or a negative errno. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* `path` may be of any length, and is abstract if it starts with '@'. */
_must_check_ int socket_connect(int dir, const char *path, int type);
_must_check_ int socket_bind(int dir, const char *path, int type);

/* Received in place of a descriptor that the kernel dropped, for want of room or by a security policy. */
#define DESCRIPTOR_LOST (-2)

/* `fd` is -1 for none. */
_must_check_ int socket_send(int socket, const void *bytes, size_t length, int fd);
_must_check_ ssize_t socket_receive(int socket, void *bytes, size_t length, int *fd);

/* Connects to a stream socket and sends one message with one descriptor. */
_must_check_ int socket_deliver(const char *path, const char *text, int fd);
