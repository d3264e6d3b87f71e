/* The sockets that the relay waits on, and the routes and rules that lead to them. */
#pragma once

#include "protocol/gateway_messages.h"

enum listener_kind {
	LISTENER_INBOUND,
	LISTENER_OUTBOUND,
	LISTENER_NAME_SERVER,
	LISTENER_REFUSALS, /* sees the resets that refuse a connection, to report them */
};

struct listener {
	enum listener_kind kind;
	int fd;
	uint16_t port, spare_port; /* as its clients know it, and where nftables takes them */
};

typedef OCI_LIST(struct listener) listener_list;

/* In the engine's network. */
_must_check_ int listeners_open_inbound(const struct gateway_request *request, listener_list *listeners,
					struct error *err);
/* In the private network, afterwards. */
_must_check_ int listeners_open_outbound(host_rules rules, listener_list *listeners, struct error *err);

/*
 * Reads from LISTENER_REFUSALS.
 * False if nothing was waiting; a port of 0 if it was between the workload's own.
 */
bool listener_read_refusal(const struct listener *listener, struct in6_addr *address, uint16_t *port);
