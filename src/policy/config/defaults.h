#pragma once

#include "libocispec/oci.h"

/* A shell in ./rootfs, with the mounts, namespaces and masks that engines send. */
struct oci_config config_default(void);
/* Adds a user namespace in which `uid` and `gid` on the host, alone, are the process's user. */
void config_make_rootless(struct oci_config *config, uint32_t uid, uint32_t gid);
