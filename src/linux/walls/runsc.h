/*
 * Runs gVisor's runsc inside a container that is already built. runsc never sees the config: it would ignore
 * masks and id maps. It is given the finished mounts, and runs our agent.
 */
#pragma once

#include "linux/walls/engine_root.h"
#include "protocol/wall_messages.h"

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

/* In a new child with every capability: moves it to where runsc is to run, and gives the command line. */
_must_check_ int runsc_prepare(const struct runsc *runsc, const struct process *process, oci_strings *args,
			       struct error *err);

typedef OCI_LIST(struct oci_mount) runsc_mounts;

/* runsc_mounts.c */
_must_check_ int runsc_enter_root(const struct runsc *runsc, runsc_mounts *mounts, struct error *err);
