/* The workload's name server. Each allowed name gets an address that leads to the relay and names it. */
#pragma once

#include "config/host_rules.h"

/* Not loopback, which clients trust more, and not in use on the internet (RFC 2544). */
extern const struct address_range stand_in_range;

void stand_ins_open(host_rules rules);
/* Answers one query. False if none was waiting. */
bool stand_ins_answer(int socket);
/* NULL if the address stands for nothing. */
const char *stand_in_name(const struct in6_addr *address);
