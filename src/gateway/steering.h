/*
 * nftables rules in the private namespace. They carry a connection to a listener on a spare port, which
 * leaves the real port free for the workload's own servers. No protection rests on them.
 */
#pragma once

#include "base/text.h"
#include "config/host_rules.h"

struct steering {
	int socket;
	struct builder batch;
	int result;
	bool applied; /* whether the kernel has taken any of it; one without nftables takes none */
};

/* Starts with rules that refuse everything. */
void steering_open(struct steering *steering);

/* Each rule outranks those before it. */
void steer_accept(struct steering *steering, const struct address_range *destination);
void steer_to_port(struct steering *steering, const struct address_range *destination, uint8_t protocol,
		   uint16_t port, uint16_t spare_port);

/* Returns the first failure as a negative errno. */
_must_check_ int steering_close(struct steering *steering);
