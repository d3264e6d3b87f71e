/* The root of a WebAssembly engine, which policy/isolation/wasm.h describes. */
#include "linux/rootfs/rootfs_steps.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "policy/isolation/wasm.h"
#include "sys/syscalls.h"

int wasm_root_take_file(struct rootfs *rootfs, const struct mount_plan *mount, struct error *err)
{
	struct engine_file file = { .mount = mount, .tree = -1 };

	TRY(bind_take_source(rootfs, mount, &file.tree, err));
	LIST_APPEND(rootfs->engine_files, file);

	int result =
		mount_change(file.tree, mount->options.top, false) ?: mount_propagate(file.tree, MS_PRIVATE);

	return result < 0 ? fail_code(err, result, "cannot apply its options") : 0;
}

static int add_files(const struct rootfs *rootfs, struct error *err)
{
	FOR_EACH (file, rootfs->engine_files) {
		_cleanup_close_ int target = -1;

		TRY(mount_open_target(rootfs, file->mount->destination, "bind", S_IFREG, &target, err));
		TRY(mount_attach(file->tree, target, err));
	}
	return 0;
}

static int make_engine_root(const struct rootfs *rootfs, struct error *err)
{
	_cleanup_close_ int tree = -1, target = -1;

	TRY(mount_new("tmpfs", "engine", mount_with_label(rootfs, strings_split("mode=755", " ")),
		      ATTRIBUTES_INERT, &tree, err));
	if (mkdirat(tree, &WASM_CONTAINER[1], 0755) < 0 || mkdirat(tree, &WASM_MODULES[1], 0755) < 0)
		return fail_errno(err, "cannot make its directories");
	TRY(mount_open_target(rootfs, WASM_ROOT, "proc", S_IFDIR, &target, err));
	TRY(mount_attach(tree, target, err));
	TRY(add_files(rootfs, err));

	int result = mount_change(tree, (struct mount_attributes){ .set = MOUNT_ATTR_RDONLY }, false);

	return result < 0 ? fail_code(err, result, "cannot make it read-only") : 0;
}

int wasm_root_make(const struct rootfs *rootfs, struct error *err)
{
	return make_engine_root(rootfs, err) < 0 ? fail_within(err, "the WebAssembly engine's root") : 0;
}

/* The engine sees a read-only mount of the tmpfs, which covers the writable one in `modules`. */
static int mount_modules(int engine_root, int *modules, struct error *err)
{
	_cleanup_close_ int place = openat(engine_root, &WASM_MODULES[1], O_PATH | O_CLOEXEC);

	if (place < 0)
		return fail_errno(err, "cannot open " WASM_MODULES);
	TRY(mount_new("tmpfs", "module", strings_split("mode=777 size=1g", " "), ATTRIBUTES_INERT, modules,
		      err));
	TRY(mount_attach(*modules, place, err));
	return mount_bind(*modules, *modules, MOUNT_ATTR_RDONLY, err);
}

static int enter_engine_root(const struct root *container, int *modules, struct error *err)
{
	_cleanup_close_ int top = root_resolve_without_links(container, WASM_ROOT, O_DIRECTORY);
	_cleanup_close_ int place = top < 0 ? -1 : openat(top, &WASM_CONTAINER[1], O_PATH | O_CLOEXEC);
	struct statfs filesystem;

	if (place < 0 || fstatfs(top, &filesystem) < 0 || filesystem.f_type != TMPFS_MAGIC ||
	    fd_same_mount(top, container->fd) != 0)
		return fail(err, ESTALE, "it is no longer mounted");
	/* The engine only reads modules, so it needs to map nothing of the container's as code. */
	TRY(mount_bind(container->fd, place, MOUNT_ATTR_NOEXEC, err));
	TRY(mount_modules(top, modules, err));
	return fchdir(top) < 0 || chroot(".") < 0 ? fail_errno(err, "cannot change to it") : 0;
}

int wasm_root_enter(bool is_first, struct root *container, int *modules, struct error *err)
{
	/* A process of `exec` must not put its module over that of another, nor leave it behind. */
	if (!is_first &&
	    (unshare(CLONE_NEWNS) < 0 || sys_mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0))
		return fail_errno(err, "cannot copy the mount namespace");
	TRY(root_open("/", container, err));
	return enter_engine_root(container, modules, err) < 0
		       ? fail_within(err, "the WebAssembly engine's root")
		       : 0;
}
