libagentbox_a_SOURCES += \
	src/base/arena.c src/base/arena.h \
	src/base/document.c src/base/document.h \
	src/base/error.c src/base/error.h \
	src/base/list.c src/base/list.h \
	src/base/log.c src/base/log.h \
	src/base/macro.h \
	src/base/text.c src/base/text.h \
	src/sys/channel.c src/sys/channel.h \
	src/sys/file.c src/sys/file.h \
	src/sys/host.c src/sys/host.h \
	src/sys/netlink.c src/sys/netlink.h \
	src/sys/passwd.c src/sys/passwd.h \
	src/sys/procfs.c src/sys/procfs.h \
	src/sys/root.c src/sys/root.h \
	src/sys/seal.c src/sys/seal.h \
	src/sys/syscalls.h \
	src/sys/task.c src/sys/task.h \
	src/sys/unix.c src/sys/unix.h \
	src/config/capabilities.c src/config/capabilities.h \
	src/config/cgroup.h \
	src/config/defaults.c src/config/defaults.h \
	src/config/extras.h \
	src/config/hook_stages.c src/config/hook_stages.h \
	src/config/mount_options.c src/config/mount_options.h \
	src/config/names.c src/config/names.h \
	src/config/namespace_types.c src/config/namespace_types.h \
	src/config/plan.c src/config/plan.h \
	src/config/process_plan.c src/config/process_plan.h \
	src/config/sysctl.c src/config/sysctl.h \
	src/config/validate.c src/config/validate.h \
	src/namespaces/enter.c \
	src/namespaces/id_maps.c \
	src/namespaces/namespaces.h \
	src/namespaces/tunables.c \
	src/network/devices.c \
	src/network/network.h \
	src/network/private.c \
	src/rootfs/assemble.c \
	src/rootfs/bind.c \
	src/rootfs/cgroup_view.c \
	src/rootfs/copy_up.c \
	src/rootfs/devices.c \
	src/rootfs/enter.c \
	src/rootfs/filesystem.c \
	src/rootfs/hosts.c \
	src/rootfs/mount.c \
	src/rootfs/rootfs.h \
	src/rootfs/scratch.c \
	src/rootfs/seal.c \
	src/rootfs/steps.h \
	src/process/attributes.c \
	src/process/credentials.c \
	src/process/prepare.c \
	src/process/process.h \
	src/process/program.c \
	src/process/steps.h \
	src/process/streams.c \
	src/hooks/hooks.c src/hooks/hooks.h \
	src/rdt/rdt.c src/rdt/rdt.h \
	src/state/format.c \
	src/state/live.c \
	src/state/state.h \
	src/state/store.c \
	src/supervisor/audit.c src/supervisor/audit.h \
	src/supervisor/observe.c \
	src/supervisor/outcome.c src/supervisor/outcome.h \
	src/supervisor/report.c src/supervisor/report.h \
	src/supervisor/supervisor.c src/supervisor/supervisor.h \
	src/supervisor/watch.c src/supervisor/watch.h \
	src/launch/create.c \
	src/launch/exec.c \
	src/launch/foreground.c src/launch/foreground.h \
	src/launch/inside.c src/launch/inside.h \
	src/launch/launch.h \
	src/launch/mount_service.c \
	src/launch/notify.c src/launch/notify.h \
	src/launch/outside.c src/launch/outside.h \
	src/launch/reaper.c src/launch/reaper.h \
	src/launch/relay.c src/launch/relay.h \
	src/launch/resolve.h \
	src/launch/start.c \
	src/launch/status.c src/launch/status.h \
	src/launch/supervise.c src/launch/supervise.h \
	src/launch/survey_owners.c \
	src/launch/teardown.c \
	src/sandbox/attend.c src/sandbox/attend.h \
	src/sandbox/capture.c src/sandbox/capture.h \
	src/sandbox/feed.c src/sandbox/feed.h \
	src/sandbox/layout.c src/sandbox/layout.h \
	src/sandbox/sandbox.c src/sandbox/sandbox.h \
	src/sandbox/system.c

agentbox_SOURCES += \
	src/cli/attachment.c src/cli/attachment.h \
	src/cli/cli.h \
	src/cli/cmd_create.c \
	src/cli/cmd_delete.c \
	src/cli/cmd_events.c \
	src/cli/cmd_exec.c \
	src/cli/cmd_explain.c \
	src/cli/cmd_features.c \
	src/cli/cmd_kill.c \
	src/cli/cmd_pause.c \
	src/cli/cmd_profile.c \
	src/cli/cmd_ps.c \
	src/cli/cmd_sandbox.c \
	src/cli/cmd_spec.c \
	src/cli/cmd_start.c \
	src/cli/cmd_state.c \
	src/cli/cmd_update.c \
	src/cli/commands.c src/cli/commands.h \
	src/cli/main.c \
	src/cli/options.c src/cli/options.h \
	src/cli/print.c
