noinst_LIBRARIES += liblinux.a
liblinux_a_SOURCES = \
	src/linux/cgroup/bus.c src/linux/cgroup/bus.h \
	src/linux/cgroup/cgroup.c src/linux/cgroup/cgroup.h \
	src/linux/cgroup/control_files.c src/linux/cgroup/control_files.h \
	src/linux/cgroup/controllers.c src/linux/cgroup/controllers.h \
	src/linux/cgroup/device_filter.c \
	src/linux/cgroup/device_rules.c src/linux/cgroup/device_rules.h \
	src/linux/cgroup/directory.c src/linux/cgroup/directory.h \
	src/linux/cgroup/exec_cgroup.c \
	src/linux/cgroup/hierarchy.c src/linux/cgroup/hierarchy.h \
	src/linux/cgroup/limits.c src/linux/cgroup/limits.h \
	src/linux/cgroup/locate.c \
	src/linux/cgroup/permission.c src/linux/cgroup/permission.h \
	src/linux/cgroup/processes.c src/linux/cgroup/processes.h \
	src/linux/cgroup/resource_changes.c src/linux/cgroup/resource_changes.h \
	src/linux/cgroup/scope.c src/linux/cgroup/scope.h \
	src/linux/cgroup/stats.c src/linux/cgroup/stats.h \
	src/linux/cgroup/unit.c src/linux/cgroup/unit.h \
	src/linux/cgroup/usage.c src/linux/cgroup/usage.h \
	src/linux/cgroup/variant.c src/linux/cgroup/variant.h \
	src/linux/hooks/hooks.c src/linux/hooks/hooks.h \
	src/linux/namespaces/namespaces.c src/linux/namespaces/namespaces.h \
	src/linux/namespaces/private_users.c src/linux/namespaces/private_users.h \
	src/linux/namespaces/tunables.c \
	src/linux/network/net_devices.c \
	src/linux/network/network.h \
	src/linux/network/private_network.c \
	src/linux/process/attributes.c \
	src/linux/process/confine.c src/linux/process/confine.h \
	src/linux/process/credentials.c \
	src/linux/process/prepare.c \
	src/linux/process/process.h \
	src/linux/process/process_steps.h \
	src/linux/process/program.c \
	src/linux/process/streams.c \
	src/linux/process/wasm_module.c \
	src/linux/rdt/rdt.c src/linux/rdt/rdt.h \
	src/linux/rootfs/assemble.c \
	src/linux/rootfs/bind.c \
	src/linux/rootfs/cgroup_view.c \
	src/linux/rootfs/copy_up.c \
	src/linux/rootfs/device_nodes.c \
	src/linux/rootfs/engine_scratch.c \
	src/linux/rootfs/filesystem.c \
	src/linux/rootfs/hosts_file.c \
	src/linux/rootfs/layers.c \
	src/linux/rootfs/mapped_view.c \
	src/linux/rootfs/mount.c \
	src/linux/rootfs/overlay.c \
	src/linux/rootfs/pivot.c \
	src/linux/rootfs/rootfs.h \
	src/linux/rootfs/rootfs_steps.h \
	src/linux/rootfs/root_pins.c \
	src/linux/rootfs/scratch.c \
	src/linux/rootfs/seal.c \
	src/linux/rootfs/trust_bundle.c \
	src/linux/rootfs/unmapped_view.c \
	src/linux/rootfs/wasm_root.c \
	src/linux/seccomp/bpf.c src/linux/seccomp/bpf.h \
	src/linux/seccomp/cache.c src/linux/seccomp/cache.h \
	src/linux/seccomp/calls.c src/linux/seccomp/calls.h \
	src/linux/seccomp/engine.c src/linux/seccomp/engine.h \
	src/linux/seccomp/filter.c src/linux/seccomp/filter.h \
	src/linux/seccomp/library.c src/linux/seccomp/library.h \
	src/linux/seccomp/lists.c src/linux/seccomp/lists.h \
	src/linux/seccomp/rules.c src/linux/seccomp/rules.h \
	src/linux/seccomp/wall_filters.c src/linux/seccomp/wall_filters.h \
	src/linux/walls/engine_root.c src/linux/walls/engine_root.h \
	src/linux/walls/engine_users.c \
	src/linux/walls/initramfs.c \
	src/linux/walls/microvm.h src/linux/walls/microvm_launch.c \
	src/linux/walls/microvm_boot_list.c \
	src/linux/walls/microvm_commands.c \
	src/linux/walls/runsc.c src/linux/walls/runsc.h \
	src/linux/walls/runsc_mounts.c
