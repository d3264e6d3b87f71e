/* The host's own kernel. Every other wall stands inside this one, and refers to these rows. */
#include "policy/isolation/walls.h"

static const struct wall_engine engines[] = { { 0 } };

static const struct wall_setting settings[] = {
	{ .key = "network", .how = "a network namespace" },
	{ .key = "allow-hosts", .how = "the gateway" },
	{ .key = "inbound", .how = "the gateway" },
	{ .key = "proxy", .how = "the gateway" },
	{ .key = "secrets", .how = "tls-proxy, outside the container" },
	{ .key = "rootfs", .how = "the root's mount" },
	{ .key = "scratch", .how = "the size of a tmpfs" },
	{ .key = "scratch-exec", .how = "noexec on that tmpfs" },
	{ .key = "disk", .how = "the monitor" },
	{ .key = "pids", .how = "the cgroup, or RLIMIT_NPROC" },
	{ .key = "memory", .how = "the cgroup" },
	{ .key = "cpus", .how = "the cgroup" },
	{ .key = "limits", .how = "the profile, at create and update" },
	{ .key = "timeout", .how = "the monitor" },
	{ .key = "cpu-time", .how = "the monitor" },
	{ .key = "max-output", .how = "the command that captures the output" },
	{ .key = "user", .how = "the process's credentials" },
	{ .key = "userns", .how = "a user namespace" },
	{ .key = "isolation", .how = "the profile" },
	{ .key = "isolation-engine", .how = "there is no engine to choose", .only = "none" },
	{ .key = "vm-kernel", .how = "there is no virtual machine", .only = "none" },
	{ .key = "vm-accel", .how = "there is no virtual machine", .only = "kvm" },
	{ .key = "capabilities", .how = "the process's capability sets" },
	{ .key = "seccomp", .how = "a seccomp filter" },
	{ .key = "allow-syscalls", .how = "a seccomp filter" },
	{ .key = "allow-devices", .how = "the profile, and the cgroup" },
	{ .key = "allow-mounts", .how = "the profile" },
	{ .key = "hide", .how = "a mount over each path" },
	{ .key = "deny-patterns", .how = "the profile, before a command runs" },
	{ .key = "volume-owner", .how = "id-mapped mounts" },
	{ .key = "audit", .how = "the monitor" },
	{ .key = "overridable", .how = "the profile" },
	{ 0 },
};

const struct wall wall_namespaces = {
	.name = "namespaces",
	.summary = "the host's kernel answers the system calls",
	.engines = engines,
	.settings = settings,
};
