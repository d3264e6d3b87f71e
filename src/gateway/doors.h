/* The sockets that the relay waits on, and the routes and rules that lead to them. */
#pragma once

#include "gateway/gateway.h"

enum door_kind {
	DOOR_INBOUND,
	DOOR_OUTBOUND,
	DOOR_NAME_SERVER,
	DOOR_REFUSALS, /* sees the resets that refuse a connection, to report them */
};

struct door {
	enum door_kind kind;
	int fd;
	uint16_t port, spare_port; /* as its clients know it, and where nftables takes them */
};

typedef OCI_LIST(struct door) door_list;

/* In the engine's network. */
_must_check_ int doors_open_inbound(const struct gateway_request *request, door_list *doors,
				    struct error *err);
/* In the private network, afterwards. */
_must_check_ int doors_open_outbound(host_rules rules, door_list *doors, struct error *err);

/*
 * Reads from DOOR_REFUSALS.
 * False if nothing was waiting; a port of 0 if it was between the workload's own.
 */
bool door_read_refusal(const struct door *door, struct in6_addr *address, uint16_t *port);
