/* Runs QEMU and virtiofsd inside a container that is already built. The guest's first process is our agent.
 */
#pragma once

#include "base/text.h"
#include "linux/walls/engine_root.h"
#include "policy/policy.h"

struct microvm {
	int kernel, initramfs;    /* in memory */
	OCI_LIST(int) host_trees; /* one for each of the policy's host_paths */
	int kvm;                  /* the host's device, for a caller that cannot make a node; or -1 */
};

#define MICROVM_INIT ((struct microvm){ .kernel = -1, .initramfs = -1, .kvm = -1 })

/* In the runtime: copies the kernel, and begins the initramfs with init's program and the modules. */
_must_check_ int microvm_open(const struct vm_files *files, int init_program, struct microvm *vm,
			      struct error *err);
void microvm_close(struct microvm *vm);
/* In the container's first process, while it still sees the host's files. */
_must_check_ int microvm_take_host_files(const struct vm_policy *policy, struct microvm *vm,
					 struct error *err);

/* The rest is for a new child of that process. This moves it to where the two are to run. */
_must_check_ int microvm_enter(const struct policy *policy, const struct microvm *vm,
			       const struct process *process, int procfs, struct error *err);
/* The socket on which virtiofsd will listen, and QEMU's connection to it. */
_must_check_ int microvm_connect(int *listener, int *connection, struct error *err);
/* For QEMU's process: it has no use for the workload's files, a capability, or the ids of the container's
 * root. */
_must_check_ int microvm_become_nobody(struct error *err);

/* microvm_commands.c. The descriptors must stay open across execve. */

oci_strings virtiofsd_command(const struct policy *policy, int listener);
oci_strings qemu_command(const struct policy *policy, const struct microvm *vm, int virtiofsd, int link);

/* initramfs.c. Each returns a bare negative errno. */

/* With the content of `fd`. */
_must_check_ int initramfs_add_copy(int archive, const char *path, int fd);
/* Adds the last file, and the trailer. */
_must_check_ int initramfs_finish(int archive, const char *path, const struct builder *content);

/* microvm_boot_list.c: the steps of protocol/vm_boot.h. */
struct builder microvm_boot_list(const struct policy *policy, shown_mounts mounts);
