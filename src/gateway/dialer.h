/*
 * The dialer is the gateway's process in the engine's network: it resolves names and connects for the relay.
 * It never sees the workload's bytes, and it checks each request against the rules again, so it does not
 * depend on the relay being honest.
 */
#pragma once

#include "protocol/gateway_messages.h"

#define MOST_CONNECTIONS 4096

/* One reply comes for each request, and until then its slot is taken. */
struct dial_request {
	uint16_t slot, port;
	struct in6_addr address; /* used if `name` is empty */
	char name[HOST_NAME_SIZE];
};

/* With GATEWAY_OK, the connected socket comes with it. */
struct dial_reply {
	uint16_t slot;
	enum gateway_reason reason;
	char address[INET6_ADDRSTRLEN];
};

/* `link` is the socket to the relay. */
_must_check_ int dialer_open(int link, host_rules rules, int resolv_conf, int hosts, struct error *err);
/* Returns when the relay has gone, or has broken the protocol. */
void dialer_run(void);
