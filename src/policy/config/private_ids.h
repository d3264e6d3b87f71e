/* The host's ids behind a container's under `userns`. Uids and gids are mapped alike. */
#pragma once

#include "libocispec/oci.h"

/* A range is this many ids, and starts at a multiple of that. */
#define ID_RANGE_SIZE (1U << 18)
/* Every id below this is mapped. The rest of the range is for the few high ones that a container needs. */
#define LOW_ID_COUNT 260000U
/* The kernel takes a map only if its text fits in a page. */
#define MOST_HIGH_IDS 128

struct private_ids {
	uint32_t first; /* the host's id for root; 0 if the container has the host's ids */
	oci_ids high;
};

bool private_ids_have(const struct private_ids *ids, uint32_t id);
/* Does nothing if there is no room. */
void private_ids_add(struct private_ids *ids, uint32_t id);
/* Adds the process's user and groups. */
void private_ids_add_user(struct private_ids *ids, const struct oci_user *user);
/* Whether one of the process's is not mapped, and which. */
bool private_ids_lack(const struct private_ids *ids, const struct oci_user *user, uint32_t *id);

/* One that is not mapped counts as nobody. */
uint32_t id_on_host(const struct private_ids *ids, uint32_t id);
oci_id_mappings private_ids_mappings(const struct private_ids *ids);

/* The id in a filesystem's parameter "uid=N" or "gid=N", if it is one of those. */
bool mount_parameter_id(const char *parameter, uint32_t *id);
