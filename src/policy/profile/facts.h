/* All that the rewrite knows about the caller, the host and the image. src/host gathers it. */
#pragma once

#include "policy/config/namespace_types.h"
#include "policy/layout.h"

struct profile;

struct device_number {
	char type; /* 'c' or 'b' */
	int64_t major, minor;
};
typedef OCI_LIST(struct device_number) device_numbers;

enum host_file_kind {
	HOST_FILE_ORDINARY,
	HOST_FILE_ROOT,
	HOST_FILE_PROC,
	HOST_FILE_DEV,    /* a directory of the host's /dev */
	HOST_FILE_SYS,    /* sysfs or cgroupfs, which only tell things when read-only */
	HOST_FILE_KERNEL, /* any other interface to the kernel */
	HOST_FILE_SOCKET,
	HOST_FILE_SOCKET_DIRECTORY,
	HOST_FILE_DEVICE,
};

struct host_file {
	const char *path; /* without links */
	enum host_file_kind kind;
	const char *detail; /* the kernel filesystem's name, or the socket that a directory leads to */
	struct device_number device;
	bool by_name; /* the socket in `detail` is known only by its name, which a workload could have chosen
		       */
};

enum link_place {
	LINK_NONE,
	LINK_IN_IMAGE,
	LINK_IN_VOLUME,
};

enum own_kind {
	OWN_NONE,
	OWN_STATE,
	OWN_DATA,
	OWN_SECRETS,
};

struct own_directory {
	const char *path;
	uint32_t uid, gid, mode;
};

/* How a source stands to the directories of agentbox's own. The paths are the host's, and lie below it. */
struct own_facts {
	enum own_kind inside; /* the one that it is, or lies in */
	bool in_origins;      /* what `box new` fixed, in the data directory */
	oci_strings held;
	oci_strings way; /* each directory and link that leads to one, even to one that lies elsewhere */
	OCI_LIST(struct own_directory) missing; /* parents first */
};

struct source_facts {
	int error; /* the errno of a source that could not be examined */
	struct file_id id;
	struct host_file file;
	bool is_directory;
	bool is_open_device;   /* anyone may read and write it, so its owner does not matter */
	bool has_mounts_below; /* which a recursive bind brings */
	uint32_t uid, gid;
	bool owner_is_service; /* a system account in the image's /etc/passwd */
	bool can_map_owner;    /* tried only where source_wants_owner_mapped says so */
	int owner_mapping;     /* with that, a descriptor: the user namespace to id-map it with */
	struct own_facts own;
	bool is_in_rootfs;
	bool brings_rootfs;               /* the container's root lies below it */
	enum link_place link_on_the_way;  /* to its destination */
	const char *link_leads_to;        /* if that is in the image, and a mount can go there instead */
	OCI_LIST(struct host_file) below; /* the mounts that a recursive bind brings, except ordinary ones */
};

/* Of a namespace that the config joins by path. */
struct namespace_facts {
	bool unknown; /* only `explain` goes on without seeing it */
	bool is_host;
	const char *peer_id; /* an agentbox container that has it, or NULL */
	const struct profile *peer;
	struct secrets_policy peer_secrets;
	struct users_policy peer_users;
	bool peer_has_private_network;
	bool peer_is_microvm;
	bool peer_keeps_own_stack; /* its loopback is inside its wall */
	/*
	 * Of a private network that has no gateway, and could be given one: the profiles of all its
	 * containers.
	 */
	OCI_LIST(const struct profile *) without_gateway;
};

struct image_facts {
	bool is_host_root;
	bool is_dockers; /* Docker made it for this container alone */
	/* Whether a directory can be mounted there, and is not one of those before it by another name. */
	bool takes_tmp, takes_var_tmp, takes_run;
	const char *home;       /* from the environment or from /etc/passwd; NULL if neither has one */
	bool home_writable;     /* for the final user */
	bool home_missing;      /* nothing has that path */
	const char *holds_data; /* its path, if the data directory lies in it */
};

/* The engine of the profile's wall, if it needs one. */
struct engine_facts {
	const char *path;    /* without links */
	const char *problem; /* why there is none, with the remedy; only `explain` goes on then */
	/* Only if the wall asks for them. */
	const char *loader;  /* NULL for a static program */
	oci_pairs libraries; /* the name that the loader looks for, and the path */
	struct vm_files vm;
};

struct users_facts {
	struct private_ids ids;
	const char *peer_id;  /* the container whose user namespace has them; NULL if they are new */
	const char *obstacle; /* what the kernel cannot do */
};

/* What the caller asks for that is not in the config. */
struct caller_facts {
	const struct layout *layout; /* NULL unless the caller is `sandbox` */
	struct service_policy service;
	bool no_pivot;
	bool before_start; /* for `exec`: process 1 is still the runtime, waiting for `start` */
};

struct facts {
	struct caller_facts caller;

	bool limits_pids, limits_memory, limits_swap, limits_cpu; /* what the cgroup can do */
	bool counts_sockets_apart; /* cgroup v1: TCP's buffers have a limit of their own */
	bool host_has_swap;
	bool inherits_listener;      /* a seccomp listener, of which a process can have only one */
	struct oci_uint most_tasks;  /* the caller's hard RLIMIT_NPROC, which it cannot raise */
	bool fallocate_keeps_setuid; /* as it did on ext4, btrfs, tmpfs and overlayfs until 2022 */
	bool in_user_namespace;      /* the caller, as under a rootless engine */
	bool root_is_host_root;      /* whether the caller, and so the container's uid 0, is the real root */
	struct namespace_facts namespaces[NAMESPACE_COUNT];
	const struct source_facts *sources; /* one for each mount; zero unless it is a bind */
	device_numbers allowed_devices;     /* what "allow-devices" matches on the host */
	struct users_facts users;
	struct image_facts image;
	struct engine_facts engine;
	struct secrets_policy secrets; /* the caller's placeholders, a network peer's, or new ones */
	const char *id;                /* the container's; NULL if it has none yet */
};
