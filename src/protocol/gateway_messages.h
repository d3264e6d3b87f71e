/*
 * The only way into or out of a loopback-only container: `allow-hosts` and `inbound`.
 *
 * Two confined processes do the work. The relay lives in the workload's network, where it answers look-ups
 * and carries bytes. Its child, the dialer, lives in the engine's, where it resolves names, checks the
 * answers and connects. Either ends when the other does.
 */
#pragma once

#include "policy/config/host_rules.h"
#include "policy/policy.h"
#include "sys/task.h"

/* The descriptors stay the caller's. */
struct gateway_request {
	oci_strings allow_hosts;
	oci_ids inbound;
	int private_network;
	int outer_network;        /* the engine's namespace, or -1 for the caller's */
	int user_namespace;       /* the container's, or -1 */
	bool inbound_on_loopback; /* listen on 127.0.0.1, not on every address */
	/* Host paths, or NULL. Opened once and read at each look-up, so they may be rewritten in place. */
	const char *resolv_conf, *hosts;
	int init_pidfd;
};

enum gateway_outcome {
	GATEWAY_FINISHED, /* a connection that was allowed; its reason says whether it got through */
	GATEWAY_DENIED,
};

enum gateway_direction {
	GATEWAY_OUTBOUND,
	GATEWAY_INBOUND,
};

enum gateway_reason {
	GATEWAY_OK,
	/* With GATEWAY_FINISHED. */
	GATEWAY_UNRESOLVED,
	GATEWAY_UNREACHABLE,
	/* With GATEWAY_DENIED. */
	GATEWAY_NOT_LISTED,
	GATEWAY_PRIVATE_ADDRESS,
	GATEWAY_WRONG_SERVER_NAME,
	GATEWAY_NOT_TLS,
	GATEWAY_TOO_MANY,
	GATEWAY_REASON_COUNT,
};

/* Both texts hold only letters, digits and "._-:?". */
struct gateway_event {
	enum gateway_outcome outcome;
	enum gateway_direction direction;
	enum gateway_reason reason;
	uint32_t port;             /* 0 for a look-up */
	uint64_t sent, received;   /* bytes from the workload, and to it */
	char host[HOST_NAME_SIZE]; /* the name or address that was asked for; inbound, the peer's address */
	char address[INET6_ADDRSTRLEN]; /* of the far end, or empty if it never came to one */
};

/*
 * Returns once the listeners exist and both processes are confined. The gateway is the caller's child.
 * It waits when `events` is full, stops at once when that is closed, and closes it after init has exited.
 */
_must_check_ int gateway_start(const struct gateway_request *request, struct task *gateway, int *events,
			       struct error *err);

/* For its parent: gives it time to take its own child with it, then kills and reaps it. */
void gateway_end(struct task *gateway);

/* Waits for one event. 1, or 0 at the end; after a negative errno, close `events`. */
_must_check_ int gateway_read_event(int events, struct gateway_event *event);
/* A fixed word for reports, such as "not-listed". */
const char *gateway_reason_name(enum gateway_reason reason);
