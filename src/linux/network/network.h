/* Sets up a container's network namespace. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "libocispec/oci.h"

/* Brings up `lo` in the caller's network namespace. */
_must_check_ int loopback_bring_up(struct error *err);

/* Makes one without entering it. It belongs to `user_namespace`, or with -1 to the caller's. */
_must_check_ int network_make(int user_namespace, int *network, struct error *err);
/* Enters that, or with -1 a new one, and brings up its `lo`. */
_must_check_ int network_enter(int network, struct error *err);

/*
 * The same, for a decoy network namespace. The engine adds its interfaces to that one, and the
 * workload's private namespace stays loopback-only. `kept` is the private one, for network_leave_decoy.
 */
_must_check_ int network_enter_decoy(int decoy, int *kept, struct error *err);
_must_check_ int network_leave_decoy(int kept, struct error *err);

/* Moves the config's interfaces, with their permanent addresses, into the namespace of `pid`. */
_must_check_ int net_devices_move(const struct oci_linux *spec, pid_t pid, struct error *err);
