/* sd_notify. The workload gets a socket of ours, and only its READY=1 reaches the service manager. */
#pragma once

#include "runtime/state/state.h"

/* The directory is mounted at `create`; the socket appears in it at `start`. */
_must_check_ int notify_make_directory(const struct container *container, struct error *err);
/* `socket` stays -1 for a container that was created without NOTIFY_SOCKET. */
_must_check_ int notify_listen(const struct container *container, int *socket, struct error *err);

/* Takes one message from `socket`. Returns 1 if it said READY=1 and was passed on, else 0. */
_must_check_ int notify_forward(int socket, const char *manager, pid_t main_pid, struct error *err);
/* Until the workload is ready or init has exited. */
_must_check_ int notify_await(const struct container *container, int socket, const char *manager,
			      struct error *err);
