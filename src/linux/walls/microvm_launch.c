/* The files that QEMU and virtiofsd are given, and the root in which they run. */
#include "linux/walls/microvm.h"

#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/list.h"
#include "linux/rootfs/rootfs_steps.h"
#include "protocol/vm_boot.h"
#include "sys/syscalls.h"
#include "sys/task.h"
#include "sys/unix.h"

#define KVM_DEVICE "/dev/kvm"
#define VIRTIOFSD_SOCKET "/tmp/virtiofsd.sock"

static int add_file(int archive, const char *name, const char *path)
{
	_cleanup_close_ int file = open(path, O_RDONLY | O_CLOEXEC);

	return file < 0 ? negative_errno() : initramfs_add_copy(archive, name, file);
}

/* QEMU opens both by name, as a user who may not be able to read the originals. */
int microvm_open(const struct vm_files *files, int init_program, struct microvm *vm, struct error *err)
{
	_cleanup_close_ int kernel = open(files->kernel, O_RDONLY | O_CLOEXEC);

	vm->kernel = memfd_create("kernel", MFD_CLOEXEC);
	vm->initramfs = memfd_create("initramfs", MFD_CLOEXEC);

	int result = kernel < 0 || vm->kernel < 0 || vm->initramfs < 0
			     ? negative_errno()
			     : fd_copy_whole(kernel, vm->kernel) ?: initramfs_add_copy(vm->initramfs, "/init", init_program);

	FOR_EACH (module, files->modules)
		result = result ?: add_file(vm->initramfs, strrchr(*module, '/'), *module);
	return result < 0 ? fail_code(err, result, "cannot load the kernel %s", files->kernel) : 0;
}

void microvm_close(struct microvm *vm)
{
	fd_close(&vm->kernel);
	fd_close(&vm->initramfs);
}

static int clone_host_path(const char *path, uint64_t attributes, int *tree, struct error *err)
{
	_cleanup_close_ int source = open(path, O_PATH | O_CLOEXEC);
	int result = *tree = source < 0 ? negative_errno() : mount_clone(source, true);

	if (result >= 0)
		result = mount_change(*tree, (struct mount_attributes){ .set = attributes }, true)
				 ?: mount_propagate(*tree, MS_PRIVATE | MS_REC);
	return result < 0 ? fail_code(err, result, "cannot bind %s for QEMU", path) : 0;
}

int microvm_take_host_files(const struct vm_policy *policy, struct microvm *vm, struct error *err)
{
	FOR_EACH (path, policy->files.host_paths) {
		int tree = -1;

		TRY(clone_host_path(*path, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, &tree,
				    err));
		LIST_APPEND(vm->host_trees, tree);
	}
	return policy->is_emulated ? 0 : clone_host_path(KVM_DEVICE, MOUNT_ATTR_RDONLY, &vm->kvm, err);
}

/* QEMU's user is in no group of the host's, so the host's root makes it a node. Anyone else can only bind
 * theirs. */
static int add_kvm(const struct microvm *vm, struct error *err)
{
	if (vm->kvm < 0)
		return 0;
	if (mknod(&KVM_DEVICE[1], S_IFCHR, makedev(KVM_MAJOR, KVM_MINOR)) < 0)
		return engine_root_attach(vm->kvm, KVM_DEVICE, err);
	return chmod(&KVM_DEVICE[1], 0666) < 0 ? fail_errno(err, "cannot make " KVM_DEVICE) : 0;
}

/* `procfs` has no /proc/sys. Each virtiofsd insists on reading one limit there, and then does not use it. */
static int add_proc(int procfs, struct error *err)
{
	static const char *const limits[] = { "proc/sys/fs/file-max", "proc/sys/fs/nr_open" };
	static const char most[] = "1048576\n";
	int result = directory_make_all("proc/sys/fs", 0755);

	FOR_EACH_IN_ARRAY (path, limits)
		result = result ?: file_replace(AT_FDCWD, *path, most, strlen(most), 0444);
	if (result < 0 || symlink("../processes/self", "proc/self") < 0)
		return fail_code(err, result ?: errno, "cannot make its /proc");
	return engine_root_attach(procfs, "/processes", err);
}

int microvm_enter(const struct policy *policy, const struct microvm *vm, const struct process *process,
		  int procfs, struct error *err)
{
	shown_mounts shown = { 0 };

	TRY(engine_root_list(&shown, err));

	struct builder steps = microvm_boot_list(policy, shown);
	int result = initramfs_finish(vm->initramfs, VM_BOOT_LIST, &steps);

	/* wall-proxy opens ptys through the container's /dev. */
	FOR_EACH (mount, shown)
		if (result == 0 && text_equal(mount->destination, "/dev"))
			result = mount_change(mount->top,
					      (struct mount_attributes){ .set = MOUNT_ATTR_RDONLY }, false);
	if (result < 0)
		return fail_code(err, result, "cannot prepare the guest's mounts");
	TRY(engine_root_make(err));
	TRY(add_proc(procfs, err));
	for (size_t i = 0; i < vm->host_trees.count; i++)
		TRY(engine_root_attach(vm->host_trees.items[i], policy->vm.files.host_paths.items[i], err));
	TRY(add_kvm(vm, err));
	TRY(engine_root_enter(err));
	return engine_users_enter(process, err);
}

int microvm_connect(int *listener, int *connection, struct error *err)
{
	*listener = socket_bind(AT_FDCWD, VIRTIOFSD_SOCKET, SOCK_STREAM);
	*connection = *listener < 0 || listen(*listener, 1) < 0
			      ? -EIO
			      : socket_connect(AT_FDCWD, VIRTIOFSD_SOCKET, SOCK_STREAM);
	if (*connection < 0 || unlink(VIRTIOFSD_SOCKET) < 0)
		return fail_code(err, *connection < 0 ? *connection : errno,
				 "cannot make virtiofsd's socket");
	return 0;
}

int microvm_become_nobody(struct error *err)
{
	struct stat kvm;

	if (unshare(CLONE_NEWNS) < 0 || sys_mount("empty", ENGINE_ROOTFS, "tmpfs", MS_RDONLY, NULL) < 0)
		return fail_errno(err, "cannot hide the container's files from QEMU");

	/* Where the caller could make no node, it may be only their own ids that can open /dev/kvm. */
	bool needs_own_ids = stat(KVM_DEVICE, &kvm) == 0 && !(kvm.st_mode & S_IWOTH);

	if (engine_has_id(ENGINE_NOBODY) && !needs_own_ids &&
	    (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 ||
	     setresgid(ENGINE_NOBODY, ENGINE_NOBODY, ENGINE_NOBODY) < 0 ||
	     setresuid(ENGINE_NOBODY, ENGINE_NOBODY, ENGINE_NOBODY) < 0 ||
	     capabilities_set(CAP_TO_MASK(CAP_SETPCAP), CAP_TO_MASK(CAP_SETPCAP), 0) < 0))
		return fail_errno(err, "cannot make QEMU run as nobody");
	return process_drop_capabilities(err);
}
