/* The dialer's resolver. It never blocks, and connections to one name share one look-up. */
#pragma once

#include "gateway/dns.h"
#include "sys/loop.h"

/* The `kind` of each struct watch that the dialer's event loop must pass to lookup_ready. */
#define WATCH_LOOKUP 0

struct addresses {
	struct in6_addr items[2 * DNS_MAX_ADDRESSES];
	size_t count;
};

/* `finished` gets the result of each look-up that lookup_start left running. No addresses means failure. */
void lookups_open(int resolv_conf, int hosts,
		  void (*finished)(const char *name, const struct addresses *found));
/* 0 with the addresses, -EINPROGRESS, or -EBUSY if too many are running. */
_must_check_ int lookup_start(const char *name, struct addresses *found);
void lookup_ready(struct watch watch);
void lookups_expire(void);
