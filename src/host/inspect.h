/* Gathers the facts that a hardened profile judges a config by. Leaves nothing on the host. */
#pragma once

#include "policy/profile/profile.h"

/* The descriptors behind `userns`; each is -1 if there is none. */
struct held_users {
	int namespace;
	int reservation; /* of its ids, unless they are a peer's */
};

#define HELD_USERS_INIT ((struct held_users){ .namespace = -1, .reservation = -1 })

void held_users_close(struct held_users *users);

struct inspection {
	const struct oci_config *config;
	const struct profile *profile;
	const char *state_root, *bundle;
	const char *rootfs;  /* NULL if `explain` could not find it */
	secret_list secrets; /* a sandbox's or a box's, with their files */
	/* Of a container that this one joins, if it has private users. `users` then starts as its namespace.
	 */
	const char *peer_id;
	struct private_ids peer_ids;
	struct held_users *users;
	bool explain_only;  /* nothing will start, and the caller may lack privilege */
	oci_strings unseen; /* what `explain` could not look at */
};

/* Fills in the facts about the machine, the image and the mounts. Those about the cgroup must be there. */
_must_check_ int inspect_host(struct inspection *inspection, struct facts *facts, struct error *err);
/* Returns the failure that `err` holds; but `explain` goes on without what it could not see, and notes it. */
_must_check_ int inspection_tolerate(struct inspection *inspection, struct error *err);

/* The facts that `exec`, `update` and `doctor` need too. */
device_numbers host_devices_matching(oci_strings globs);
bool host_root_is_real(void);
bool host_has_swap(void);
