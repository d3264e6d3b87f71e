/* Starting the helpers that a policy needs beside its container: the monitor, the gateway and tls-proxy. */
#pragma once

#include "policy/plan.h"
#include "runtime/child_wall.h"
#include "runtime/runtime.h"

/* Opened before anything is made, so that a missing one stops `create` early. -1 if it is not needed. */
struct helper_programs {
	int monitor, gateway, init;
};

#define HELPER_PROGRAMS_INIT ((struct helper_programs){ .monitor = -1, .gateway = -1, .init = -1 })

_must_check_ int helper_programs_open(const struct policy *policy, struct helper_programs *programs,
				      struct error *err);
void helper_programs_close(struct helper_programs *programs);

/* A container that is being created. */
struct creation {
	const struct create_request *request;
	struct container *container;
	struct child *init;
	struct helpers *helpers;
	struct helper_programs programs;
	struct wall_launch wall;
	struct decision decision;
	struct plan plan;
	struct pipe_pair init_stream;       /* for a sandbox: the monitor's ends */
	int to_tls_proxy, tls_proxy_events; /* for the dialer, and for the monitor */
};

/* secrets.c: before init is cloned. Puts the CA's certificate in the policy. */
_must_check_ int helpers_start_tls_proxy(struct creation *creation, struct error *err);
/* While init builds the container. Records the monitor in the state, which the caller saves later. */
_must_check_ int helpers_start_monitor(struct creation *creation, struct error *err);
/* When init is ready: waits for the monitor, and starts the gateway. */
_must_check_ int helpers_complete(struct creation *creation, struct error *err);
