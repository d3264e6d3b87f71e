/*
 * Only the runtime builds containers. So `sandbox` starts it as a helper, to build one and hand it over to a
 * monitor. Both ends are always of one build.
 */
#pragma once

#include "base/log.h"
#include "policy/layout.h"
#include "sys/channel.h"

/* The runtime's only argument, when it is started like this. */
#define SANDBOX_BUILDER_ARGUMENT "--build-sandbox"

struct sandbox_request {
	const char *state_root, *id;
	uint32_t cgroup_choice;
	const struct json *profile;
	const char *proxy; /* with its password, which the profile's JSON lacks */
	struct oci_config config;
	struct layout layout;
	struct log_settings log;
	oci_strings environment; /* from host_session_variables and proxy_variables */
};

enum sandbox_descriptor {
	SANDBOX_FD_STDIN, /* the command's three streams */
	SANDBOX_FD_STDOUT,
	SANDBOX_FD_STDERR,
	SANDBOX_FD_LOG,
	SANDBOX_FD_OWNER, /* these three are for the monitor */
	SANDBOX_FD_OWNER_PIDFD,
	SANDBOX_FD_BOX,
	SANDBOX_FD_SECRETS, /* for tls-proxy, from secrets_open */
	SANDBOX_FD_COUNT,
};

enum sandbox_message {
	/* To the runtime. It is started without them, so that it loads while its request is being made. */
	SANDBOX_DESCRIPTOR = 8, /* fd; value: an enum sandbox_descriptor */
	SANDBOX_REQUEST = 9,    /* fd: the request, as a file in memory; after the descriptors */

	/* From the runtime, which then exits. */
	SANDBOX_TERMINAL = 10, /* fd: the pty's master; only if the config asks for one */
	SANDBOX_BUILT = 11,    /* fd: a pidfd for the monitor, which now takes MONITOR_RUN */
};

extern const struct schema sandbox_request_schema;
