/* What a profile wants and an OCI config cannot say. All zero under the `oci` profile. */
#pragma once

#include "libocispec/types.h"
#include "sys/file.h"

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

struct extras {
	bool hardened;
	/* The workload gets a loopback-only namespace, whichever one the config names. */
	bool private_network;
	struct scratch scratch;
	struct syscall_policy syscalls;
	/* One for each of the config's mounts: the source that the profile judged, or zero. */
	OCI_LIST(struct file_id) judged_sources;
};
