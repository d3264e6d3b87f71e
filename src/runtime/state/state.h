/* What is remembered about a container between commands: one directory under the state root. */
#pragma once

#include <sys/types.h>

#include "libocispec/oci.h"
#include "policy/config/cgroup_location.h"
#include "policy/policy.h"
#include "sys/file.h"

#define STATE_FORMAT 2
/* Init listens here until `start`, which removes it. */
#define START_SOCKET "start.sock"
#define WALL_SOCKET "wall.sock"

enum status {
	STATUS_CREATING,
	STATUS_CREATED,
	STATUS_RUNNING,
	STATUS_PAUSED,
	STATUS_STOPPED,
};

struct state {
	uint32_t format;
	const char *id, *bundle, *rootfs, *created;
	uint32_t owner;
	oci_pairs annotations;

	/* Init. The start time tells it from a later process with the same pid. */
	uint32_t pid;
	uint64_t start_time;
	bool ready; /* `create` has finished */

	uint32_t monitor_pid; /* 0 for none */
	uint64_t monitor_start_time;
	uint32_t monitor_version; /* of its socket */
	bool sandbox;             /* its monitor removes it */
	bool has_wall_proxy;      /* that is its first process, and passes signals on */

	struct cgroup cgroup;
	const char *rdt_group, *rdt_monitor; /* resctrl directories that are ours to remove */

	/* Inodes of namespaces; 0 for none. The engine's network is 0 when it is the host's. */
	uint64_t engine_network, private_network;
	const char *engine_network_path; /* if it was joined */
	uint64_t pid_namespace, ipc_namespace;
	uint32_t private_network_fd; /* where init keeps it until `start` */
	bool owns_pid_namespace;
	bool no_new_keyring;
	bool has_poststop_hooks;
	/* Without a mount namespace: the id of the host's mount that ours covers. Otherwise 0. */
	uint64_t mount_under_rootfs;
	bool scratch_in_rootfs; /* mounted there in the engine's namespace */

	/* Format 1 has no policy file. It keeps these parts of the policy here, and the config in a file. */
	struct {
		const struct json *profile, *changes;
		const char *audit;
		bool reports;
	} format_1;
};

extern const struct schema state_schema;
extern const char *const status_names[];

/* `out` must be zeroed. A format newer than this release's is -EPROTONOSUPPORT. */
_must_check_ int state_decode(const char *name, const struct json *root, struct state *out,
			      struct error *err);

/* An open container. */
struct container {
	const char *state_root;
	int dir;
	bool locked;
	int active_lock; /* from container_hold_active, or -1 */
	struct state state;
};

#define CONTAINER_INIT ((struct container){ .dir = -1, .active_lock = -1 })

enum container_access {
	CONTAINER_READ,
	CONTAINER_LOCK, /* until container_unlock or container_close */
};

_must_check_ int container_check_id(const char *id, struct error *err);
_must_check_ int container_check_unused(const char *state_root, const char *id, struct error *err);

/* Makes the directory, locked and empty. */
_must_check_ int container_claim(const char *state_root, const char *id, struct container *container,
				 struct error *err);
/* -ENOENT, "container does not exist", for an unknown id. */
_must_check_ int container_open(const char *state_root, const char *id, enum container_access access,
				struct container *container, struct error *err);
/* For `delete --force`. If the state is damaged or missing, it uses the draft, or else an empty state. */
_must_check_ int container_salvage(const char *state_root, const char *id, struct container *container,
				   struct error *err);
/* Opens and locks the directory of a container whose state is in memory. */
_must_check_ int container_reopen(const char *state_root, const struct state *state,
				  struct container *container, struct error *err);
/* -ENOENT if the container was deleted meanwhile. */
_must_check_ int container_lock(struct container *container, struct error *err);
void container_unlock(struct container *container);
void container_close(struct container *container);
bool container_is_busy(const struct container *container); /* someone else holds the lock */

_must_check_ int container_save(const struct container *container, struct error *err);
_must_check_ int container_save_policy(const struct container *container, const struct policy *policy,
				       struct error *err);
_must_check_ int container_load_policy(const struct container *container, struct policy *policy,
				       struct error *err);
_must_check_ int container_remove(const struct container *container, struct error *err);

/* Takes a lock that the sandbox's monitor inherits. Once nobody holds it, the sandbox has been abandoned. */
_must_check_ int container_hold_active(struct container *container, struct error *err);
/* Whether that is so. Also removes a directory that a killed `create` left empty. */
bool container_is_abandoned(const char *state_root, const char *id);

_must_check_ int container_list_ids(const char *state_root, oci_strings *ids, struct error *err);

/* A pidfd for init; -ESRCH, "container not running", if it has exited. */
_must_check_ int container_open_init(const struct state *state, int *pidfd, struct error *err);

/* The workload's network namespace, which before `start` is not the one that init is in. */
_must_check_ int container_open_private_network(const struct state *state, int *fd, struct error *err);

/* The user namespace of `userns`, even if init has moved to one below it. */
_must_check_ int container_open_private_users(const struct state *state, int *fd, struct error *err);

typedef OCI_LIST(struct state) state_list;

/*
 * The live containers whose namespace of `type` (CLONE_NEWNET, CLONE_NEWPID or CLONE_NEWIPC) has this inode,
 * the oldest first. For the network, the engine's and the private one both count.
 */
_must_check_ int container_find_by_namespace(const char *state_root, int type, uint64_t inode,
					     state_list *found, struct error *err);
