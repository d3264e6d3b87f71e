/*
 * nftables rules in the private namespace. They carry a connection to a listener on a spare port, which
 * leaves the real port free for the workload's own servers. They hold no state, and no protection rests on
 * them.
 */
#pragma once

#include "base/text.h"
#include "config/host_rules.h"

struct steering {
	int socket;
	struct builder batch;
	int result;
};

/* Starts with rules that refuse everything. Fails, leaving nothing behind, on a kernel without nftables. */
_must_check_ int steering_open(struct steering *steering);

/* Each rule outranks those before it. */
void steer_accept(struct steering *steering, const struct address_range *destination);
void steer_request(struct steering *steering, const struct address_range *destination, uint8_t protocol,
		   uint16_t port, uint16_t spare_port);
void steer_reply(struct steering *steering, uint8_t protocol, uint16_t port, uint16_t spare_port);

/* Returns the first failure as a negative errno. */
_must_check_ int steering_close(struct steering *steering);
