/* The options that `create`, `run` and `exec` share. */
#pragma once

#include "command/command.h"
#include "runtime/runtime.h"

/* clang-format off */
#define ATTACHMENT_OPTIONS \
	{ "console-socket", 0, "PATH", "send the terminal's master to this Unix socket" }, \
	{ "pid-file", 0, "FILE", "write the process's pid there" }, \
	{ "pidfd-socket", 0, "PATH", "send a pidfd for the process to this Unix socket" }, \
	{ "preserve-fds", 0, "N", "pass on N more descriptors" }
/* clang-format on */

/*
 * Unless `activation` is NULL, descriptors that LISTEN_FDS announces come before those of --preserve-fds, and
 * `activation` gets the variables that tell the container of them.
 */
_must_check_ int attachment_read(const struct arguments *arguments, oci_strings *activation,
				 struct attachment *attachment, struct error *err);

/* The service manager's socket, or NULL. */
const char *notify_socket_from_environment(void);
