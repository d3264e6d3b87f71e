/*
 * Between the runtime and the child that it puts in a container. `start` may be a later release than the
 * child that it finds waiting, so these numbers never change.
 */
#pragma once

#include "sys/channel.h"

enum setup_message {
	SETUP_WANT_ID_MAPS = 3,
	SETUP_PID = 4,        /* value: the final process, as the runtime sees it */
	SETUP_WANT_MOUNT = 5, /* value: an index into the plan's mounts */
	SETUP_MOUNT = 6,      /* from the runtime; fd: that mount, detached */
	SETUP_WANT_HOOKS = 7,
	SETUP_TERMINAL = 8, /* fd: the pty's master */
	/*
	 * value: where the child keeps its private network, or -1. The answer is MESSAGE_PROCEED, which
	 * brings a sandbox the program of its init.
	 */
	SETUP_READY = 9,
	SETUP_ENGINE_LISTENER = 10,  /* value: the descriptor's number in the child */
	SETUP_PROFILE_LISTENER = 11, /* fd: the listener of the profile's seccomp filter */
	SETUP_NETWORK = 12,          /* from the runtime; fd: a network namespace */
	SETUP_WANT_DECOY = 13,       /* the answer is SETUP_NETWORK */
};
