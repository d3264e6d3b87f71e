#pragma once

#include <stdint.h>

struct rewrite;

/* For a container behind any wall, if it would share the network of one under gVisor. */
void judge_gvisor_peer(struct rewrite *rewrite);
/* How many tasks on the host gVisor may need, for a workload that has this many. */
uint64_t gvisor_host_tasks(uint64_t pids);
