/* Builds and sends netlink requests, which configure addresses, routes and nftables. */
#pragma once

#include <linux/netlink.h>

#include "base/text.h"

/* Starts a message, and returns its offset for netlink_end. */
size_t netlink_begin(struct builder *out, uint16_t type, uint16_t flags, const void *header, size_t size);
void netlink_end(struct builder *out, size_t message);

void netlink_put(struct builder *out, uint16_t type, const void *value, size_t size);
/* Starts an attribute that holds others, and returns its offset for netlink_unnest. */
size_t netlink_nest(struct builder *out, uint16_t type);
void netlink_unnest(struct builder *out, size_t nest);

/* Sends and empties `out`. Returns the first failure as a negative errno. */
_must_check_ int netlink_send(int socket, struct builder *out);
