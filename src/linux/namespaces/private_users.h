/*
 * The user namespace of `userns`. A container is built by the host's root, and its process enters that
 * namespace last. So mounts, overlays and devices are made as they are without it, and of the container's
 * other namespaces only the network belongs to it.
 */
#pragma once

#include "base/error.h"
#include "policy/config/private_ids.h"

/* Keeps the host's privilege, but the files that this process makes will be the container's root's. */
_must_check_ int private_users_own_new_files(const struct private_ids *ids, struct error *err);
