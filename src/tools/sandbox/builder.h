/* Having the runtime build a sandbox or a box. */
#pragma once

#include "policy/profile/profile.h"
#include "protocol/sandbox_messages.h"
#include "sys/task.h"

struct build {
	const char *runtime; /* the agentbox binary */
	const struct profile *profile;
	struct task task;
	int channel;
	bool is_ordered; /* until then, the runtime has made nothing */
};

#define BUILD_INIT(binary, its_profile) \
	((struct build){ .runtime = (binary), .profile = (its_profile), .task = TASK_INIT, .channel = -1 })

/* Starts the runtime, which then waits for build_order. */
_must_check_ int build_start(struct build *build, struct error *err);
/* Fills in the request's profile, variables and log, and the descriptors of the log and the secrets. */
_must_check_ int build_order(struct build *build, struct sandbox_request *request, int fds[SANDBOX_FD_COUNT],
			     struct error *err);
/* `terminal` gets the pty's master, if the config asks for one. */
_must_check_ int build_await(const struct build *build, int *terminal, int *monitor_pidfd, struct error *err);
void build_close(struct build *build);
