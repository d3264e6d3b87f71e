/* What a profile wants and an OCI config cannot say. All zero under the `oci` profile. */
#pragma once

#include "libocispec/types.h"
#include "sys/file.h"

/* Where the gateway answers look-ups, inside the private network. */
#define GATEWAY_RESOLVER "198.19.0.1"

/* In order of looseness. */
enum syscall_list {
	SYSCALLS_STRICT,
	SYSCALLS_AGENT,
	SYSCALLS_ENGINE,
};

struct syscall_policy {
	bool enforced; /* false leaves only the engine's filter */
	enum syscall_list list;
	oci_strings additions;
};

/* One tmpfs behind every writable place of a read-only root. */
struct scratch {
	uint64_t size; /* 0 for no limit */
	bool executable;
	oci_strings directories; /* empty and world-writable, such as /tmp */
	const char *home;        /* keeps showing the image's files; NULL for none */
};

enum root_kind {
	ROOT_AS_GIVEN,
	ROOT_OVERLAY, /* changes go to the scratch space */
	ROOT_EMPTY,   /* the config's root is only a place to mount it on */
};

/* A link if `link` is set, otherwise a file that holds `text`. */
struct root_file {
	const char *path, *link, *text;
};

struct root_recipe {
	enum root_kind kind;
	OCI_LIST(struct root_file) files; /* only for ROOT_EMPTY */
};

/* What takes a process beside the container. Times are 0 for no limit. */
struct monitor_policy {
	uint64_t timeout_ms, cpu_time_ms;
	const char *audit;
	bool reports; /* someone wants to know of denials and usage */
	oci_strings allow_hosts;
	oci_ids inbound;
};

struct judged_source {
	struct file_id id;            /* zero unless the mount is a bind */
	struct oci_int owner_mapping; /* a descriptor: the user namespace to id-map it with */
};

struct policy {
	bool hardened;
	/* The workload gets a loopback-only namespace, whichever one the config names. */
	bool private_network;
	bool gateway_resolves; /* names are looked up through the gateway */
	struct root_recipe root;
	struct scratch scratch;
	struct monitor_policy monitor;
	struct syscall_policy syscalls;
	OCI_LIST(struct judged_source) judged_sources; /* one for each of the config's mounts */
};
