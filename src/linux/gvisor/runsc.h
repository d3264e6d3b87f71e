/*
 * Runs gVisor's runsc inside a container that is already built. runsc never sees the config: it would ignore
 * masks and id maps. It is given the finished mounts, and runs our agent.
 */
#pragma once

#include "linux/process/process.h"
#include "protocol/wall_messages.h"

/* Where the root of runsc has the workload's root, and the bundle. */
#define RUNSC_ROOTFS "/rootfs"
#define RUNSC_BUNDLE "/bundle"
/* Behind the wall. In /dev, so that the image needs no place for it. */
#define RUNSC_INIT "/dev/." INIT_NAME

struct runsc {
	int init_program;
	int procfs;        /* a detached mount that hides nothing, or runsc could not mount its own */
	int link;          /* the agent's end */
	bool host_network; /* the kernel's sockets, in the container's network namespace */
	bool host_sockets; /* the Unix sockets in its mounts can be reached */
	const struct oci_process *process; /* the container's first */
	oci_strings capabilities;          /* all that a process may be given */
};

/* Whether the caller's user namespace lacks root, so that gVisor will know the caller's ids as 0. */
bool runsc_lacks_root(void);
/* In a new child with every capability: moves it to where runsc is to run, and gives the command line. */
_must_check_ int runsc_prepare(const struct runsc *runsc, const struct process *process, oci_strings *args,
			       struct error *err);

typedef OCI_LIST(struct oci_mount) runsc_mounts;

/* runsc_root.c: in a new mount namespace, moves the container's root below one that holds nothing else. */
_must_check_ int runsc_enter_root(const struct runsc *runsc, runsc_mounts *mounts, struct error *err);
/* runsc_config.c */
_must_check_ int runsc_write_config(const struct runsc *runsc, runsc_mounts mounts, struct error *err);
