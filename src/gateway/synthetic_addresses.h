/* The workload's name server. Each allowed name gets an address that leads to the relay and names it. */
#pragma once

#include "policy/config/host_rules.h"

/* Not loopback, which clients trust more, and not in use on the internet (RFC 2544). */
extern const struct address_range synthetic_range;

void synthetic_addresses_open(host_rules rules);
/* Answers one query. False if none was waiting. */
bool synthetic_addresses_answer(int socket);
/* NULL if the address stands for nothing. */
const char *synthetic_name(const struct in6_addr *address);
