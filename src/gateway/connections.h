/* The relay's connections, from accept to their event. */
#pragma once

#include "gateway/listeners.h"
#include "sys/loop.h"

enum relay_watch {
	WATCH_INSIDE,
	WATCH_OUTSIDE,
	WATCH_DIALER,
	WATCH_LISTENER,
	WATCH_INIT,
	WATCH_MONITOR,
};

/* `dialer` is -1 without rules. */
void connections_open(host_rules rules, int dialer, size_t capacity);
/* False if no client was waiting. */
bool connection_accept(const struct listener *listener);
void connection_ready(struct watch watch, uint32_t events);
/* False if the dialer has gone. */
bool connections_hear_dialer(uint32_t events);
void connections_expire(void);

/* Whether any still has something of the workload's to deliver. */
bool connections_sending(void);
void connections_close(void);

/* A denial of that destination, which an event names as the workload did. */
void report_not_listed(const struct in6_addr *address, uint16_t port);
