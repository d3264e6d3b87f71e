#pragma once

#include <stdint.h>

/* How many tasks on the host gVisor may need, for a workload that has this many. */
uint64_t gvisor_host_tasks(uint64_t pids);
