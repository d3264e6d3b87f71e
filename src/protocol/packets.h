/* Packets with at most one descriptor, for the static programs, which link no layer. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `fd` may be -1. False, with errno set, on failure. */
bool packet_send(int socket, const void *bytes, size_t size, int fd);
/* As recv(2). `fd` is -1 if none came with it. */
ssize_t packet_receive(int socket, int flags, void *bytes, size_t size, int *fd);
