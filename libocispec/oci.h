/*
 * The documents of runtime-spec 1.3 on Linux. Objects are embedded, so reading a nested field needs no
 * NULL checks; `set` says that the object was present. A map is a list whose items start with their key.
 */
#pragma once

#include "libocispec/schema.h"

#define OCI_VERSION "1.3.0"

struct oci_user {
	bool set;
	uint32_t uid, gid;
	struct oci_uint umask;
	oci_ids additional_gids;
};

struct oci_capabilities {
	bool set;
	oci_strings bounding, effective, inheritable, permitted, ambient;
};

struct oci_rlimit {
	const char *type;
	uint64_t soft, hard;
};

struct oci_console_size {
	bool set;
	uint32_t height, width;
};

struct oci_scheduler {
	bool set;
	const char *policy;
	struct oci_int nice, priority;
	oci_strings flags;
	struct oci_uint runtime, deadline, period;
};

struct oci_io_priority {
	bool set;
	const char *class;
	struct oci_int priority;
};

struct oci_cpu_affinity {
	bool set;
	const char *initial, *final;
};

struct oci_process {
	bool set;
	bool terminal;
	struct oci_console_size console_size;
	struct oci_user user;
	oci_strings args, env;
	const char *cwd;
	struct oci_capabilities capabilities;
	OCI_LIST(struct oci_rlimit) rlimits;
	bool no_new_privileges;
	const char *apparmor_profile, *selinux_label;
	struct oci_int oom_score_adj;
	struct oci_scheduler scheduler;
	struct oci_io_priority io_priority;
	struct oci_cpu_affinity exec_cpu_affinity;
};

struct oci_root {
	bool set;
	const char *path;
	bool readonly;
};

struct oci_id_mapping {
	uint32_t container_id, host_id, size;
};
typedef OCI_LIST(struct oci_id_mapping) oci_id_mappings;

struct oci_mount {
	const char *destination, *type, *source;
	oci_strings options;
	oci_id_mappings uid_mappings, gid_mappings;
};

struct oci_hook {
	const char *path;
	oci_strings args, env;
	struct oci_int timeout;
};
typedef OCI_LIST(struct oci_hook) oci_hook_list;

struct oci_hooks {
	bool set;
	oci_hook_list prestart, create_runtime, create_container, start_container, poststart, poststop;
};

struct oci_device_rule {
	bool allow;
	const char *type;
	struct oci_int major, minor;
	const char *access;
};

struct oci_memory {
	bool set;
	struct oci_int limit, reservation, swap, kernel, kernel_tcp;
	struct oci_uint swappiness;
	struct oci_bool disable_oom_killer, use_hierarchy, check_before_update;
};

struct oci_cpu {
	bool set;
	struct oci_uint shares, burst, period, realtime_period;
	struct oci_int quota, realtime_runtime, idle;
	const char *cpus, *mems;
};

struct oci_pids {
	bool set;
	struct oci_int limit;
};

struct oci_weight_device {
	struct oci_int major, minor;
	struct oci_uint weight, leaf_weight;
};

struct oci_throttle_device {
	struct oci_int major, minor;
	uint64_t rate;
};
typedef OCI_LIST(struct oci_throttle_device) oci_throttles;

struct oci_block_io {
	bool set;
	struct oci_uint weight, leaf_weight;
	OCI_LIST(struct oci_weight_device) weight_device;
	oci_throttles read_bps, write_bps, read_iops, write_iops;
};

struct oci_hugepage_limit {
	const char *page_size;
	uint64_t limit;
};

struct oci_net_priority {
	const char *name;
	uint32_t priority;
};

struct oci_network {
	bool set;
	struct oci_uint class_id;
	OCI_LIST(struct oci_net_priority) priorities;
};

struct oci_rdma {
	const char *device;
	struct oci_uint hca_handles, hca_objects;
};

struct oci_resources {
	bool set;
	OCI_LIST(struct oci_device_rule) devices;
	struct oci_memory memory;
	struct oci_cpu cpu;
	struct oci_pids pids;
	struct oci_block_io block_io;
	OCI_LIST(struct oci_hugepage_limit) hugepage_limits;
	struct oci_network network;
	OCI_LIST(struct oci_rdma) rdma;
	oci_pairs unified;
};

struct oci_namespace {
	const char *type, *path;
};

struct oci_device {
	const char *path, *type;
	struct oci_int major, minor;
	struct oci_uint file_mode, uid, gid;
};

struct oci_net_device {
	const char *host_name;
	const char *name;
};

struct oci_time_offset {
	const char *clock;
	struct oci_int secs;
	struct oci_uint nanosecs;
};

struct oci_syscall_arg {
	uint32_t index;
	uint64_t value, value_two;
	const char *op;
};

struct oci_syscall {
	oci_strings names;
	const char *action;
	struct oci_uint errno_ret;
	OCI_LIST(struct oci_syscall_arg) args;
};

struct oci_seccomp {
	bool set;
	const char *default_action;
	struct oci_uint default_errno_ret;
	oci_strings architectures, flags;
	const char *listener_path, *listener_metadata;
	OCI_LIST(struct oci_syscall) syscalls;
};

struct oci_intel_rdt {
	bool set;
	const char *clos_id, *l3_cache_schema, *mem_bw_schema;
	oci_strings schemata;
	bool enable_monitoring;
};

struct oci_memory_policy {
	bool set;
	const char *mode, *nodes;
	oci_strings flags;
};

struct oci_personality {
	bool set;
	const char *domain;
	oci_strings flags;
};

struct oci_linux {
	bool set;
	OCI_LIST(struct oci_namespace) namespaces;
	oci_id_mappings uid_mappings, gid_mappings;
	OCI_LIST(struct oci_time_offset) time_offsets;
	OCI_LIST(struct oci_device) devices;
	OCI_LIST(struct oci_net_device) net_devices;
	oci_pairs sysctl;
	const char *cgroups_path;
	struct oci_resources resources;
	struct oci_seccomp seccomp;
	const char *rootfs_propagation, *mount_label;
	oci_strings masked_paths, readonly_paths;
	struct oci_intel_rdt intel_rdt;
	struct oci_memory_policy memory_policy;
	struct oci_personality personality;
};

struct oci_config {
	const char *oci_version;
	struct oci_process process;
	struct oci_root root;
	const char *hostname, *domainname;
	OCI_LIST(struct oci_mount) mounts;
	struct oci_hooks hooks;
	oci_pairs annotations;
	struct oci_linux linux_; /* GNU C predefines `linux` */
};

/* rootfs, created and owner are runc's additions, which engines read. pid is always written. */
struct oci_state {
	const char *oci_version, *id;
	uint32_t pid;
	const char *status, *bundle, *rootfs, *created;
	oci_pairs annotations;
	const char *owner;
};

extern const struct schema oci_config_schema, oci_process_schema, oci_resources_schema, oci_seccomp_schema,
	oci_state_schema;
