/* The fields of a config and of a state. As in runc, most fields that the spec requires are optional here. */
#include "libocispec/oci.h"

#include "libocispec/fields.h"

static const struct field root_fields[] = {
	FIELD_STRING(struct oci_root, path, "path", OPTIONAL),
	FIELD_BOOL(struct oci_root, readonly, "readonly", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_root_schema = SCHEMA_WITH_SET(struct oci_root, root_fields);

static const struct field id_mapping_fields[] = {
	FIELD_UINT32(struct oci_id_mapping, container_id, "containerID", OPTIONAL),
	FIELD_UINT32(struct oci_id_mapping, host_id, "hostID", OPTIONAL),
	FIELD_UINT32(struct oci_id_mapping, size, "size", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_id_mapping_schema = SCHEMA(struct oci_id_mapping, id_mapping_fields);

static const struct field mount_fields[] = {
	FIELD_STRING(struct oci_mount, destination, "destination", REQUIRED),
	FIELD_STRING(struct oci_mount, type, "type", OPTIONAL),
	FIELD_STRING(struct oci_mount, source, "source", OPTIONAL),
	FIELD_STRINGS(struct oci_mount, options, "options", OPTIONAL),
	FIELD_LIST(struct oci_mount, uid_mappings, "uidMappings", OPTIONAL, oci_id_mapping),
	FIELD_LIST(struct oci_mount, gid_mappings, "gidMappings", OPTIONAL, oci_id_mapping),
	FIELD_END,
};
static const struct schema oci_mount_schema = SCHEMA(struct oci_mount, mount_fields);

static const struct field hook_fields[] = {
	FIELD_STRING(struct oci_hook, path, "path", REQUIRED),
	FIELD_STRINGS(struct oci_hook, args, "args", OPTIONAL),
	FIELD_STRINGS(struct oci_hook, env, "env", OPTIONAL),
	FIELD_INT(struct oci_hook, timeout, "timeout", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_hook_schema = SCHEMA(struct oci_hook, hook_fields);

static const struct field hooks_fields[] = {
	FIELD_LIST(struct oci_hooks, prestart, "prestart", OPTIONAL, oci_hook),
	FIELD_LIST(struct oci_hooks, create_runtime, "createRuntime", OPTIONAL, oci_hook),
	FIELD_LIST(struct oci_hooks, create_container, "createContainer", OPTIONAL, oci_hook),
	FIELD_LIST(struct oci_hooks, start_container, "startContainer", OPTIONAL, oci_hook),
	FIELD_LIST(struct oci_hooks, poststart, "poststart", OPTIONAL, oci_hook),
	FIELD_LIST(struct oci_hooks, poststop, "poststop", OPTIONAL, oci_hook),
	FIELD_END,
};
static const struct schema oci_hooks_schema = SCHEMA_WITH_SET(struct oci_hooks, hooks_fields);

static const struct field namespace_fields[] = {
	FIELD_STRING(struct oci_namespace, type, "type", REQUIRED),
	FIELD_STRING(struct oci_namespace, path, "path", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_namespace_schema = SCHEMA(struct oci_namespace, namespace_fields);

static const struct field device_fields[] = {
	FIELD_STRING(struct oci_device, path, "path", REQUIRED),
	FIELD_STRING(struct oci_device, type, "type", REQUIRED),
	FIELD_INT(struct oci_device, major, "major", OPTIONAL),
	FIELD_INT(struct oci_device, minor, "minor", OPTIONAL),
	/* The spec stops at 0777, but engines send the type bits too. */
	FIELD_UINT_UP_TO(struct oci_device, file_mode, "fileMode", OPTIONAL, UINT32_MAX),
	FIELD_UINT_UP_TO(struct oci_device, uid, "uid", OPTIONAL, UINT32_MAX),
	FIELD_UINT_UP_TO(struct oci_device, gid, "gid", OPTIONAL, UINT32_MAX),
	FIELD_END,
};
static const struct schema oci_device_schema = SCHEMA(struct oci_device, device_fields);

static const struct field net_device_fields[] = {
	FIELD_STRING(struct oci_net_device, name, "name", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_net_device_schema = SCHEMA(struct oci_net_device, net_device_fields);

static const struct field time_offset_fields[] = {
	FIELD_INT(struct oci_time_offset, secs, "secs", OPTIONAL),
	FIELD_UINT_UP_TO(struct oci_time_offset, nanosecs, "nanosecs", OPTIONAL, UINT32_MAX),
	FIELD_END,
};
static const struct schema oci_time_offset_schema = SCHEMA(struct oci_time_offset, time_offset_fields);

static const struct field syscall_arg_fields[] = {
	FIELD_UINT32(struct oci_syscall_arg, index, "index", OPTIONAL),
	FIELD_UINT64(struct oci_syscall_arg, value, "value", OPTIONAL),
	FIELD_UINT64(struct oci_syscall_arg, value_two, "valueTwo", OPTIONAL),
	FIELD_STRING(struct oci_syscall_arg, op, "op", REQUIRED),
	FIELD_END,
};
static const struct schema oci_syscall_arg_schema = SCHEMA(struct oci_syscall_arg, syscall_arg_fields);

static const struct field syscall_fields[] = {
	FIELD_STRINGS(struct oci_syscall, names, "names", OPTIONAL),
	FIELD_STRING(struct oci_syscall, action, "action", REQUIRED),
	FIELD_UINT_UP_TO(struct oci_syscall, errno_ret, "errnoRet", OPTIONAL, UINT32_MAX),
	FIELD_LIST(struct oci_syscall, args, "args", OPTIONAL, oci_syscall_arg),
	FIELD_END,
};
static const struct schema oci_syscall_schema = SCHEMA(struct oci_syscall, syscall_fields);

static const struct field seccomp_fields[] = {
	FIELD_STRING(struct oci_seccomp, default_action, "defaultAction", OPTIONAL),
	FIELD_UINT_UP_TO(struct oci_seccomp, default_errno_ret, "defaultErrnoRet", OPTIONAL, UINT32_MAX),
	FIELD_STRINGS(struct oci_seccomp, architectures, "architectures", OPTIONAL),
	FIELD_STRINGS(struct oci_seccomp, flags, "flags", OPTIONAL),
	FIELD_STRING(struct oci_seccomp, listener_path, "listenerPath", OPTIONAL),
	FIELD_STRING(struct oci_seccomp, listener_metadata, "listenerMetadata", OPTIONAL),
	FIELD_LIST(struct oci_seccomp, syscalls, "syscalls", OPTIONAL, oci_syscall),
	FIELD_END,
};
const struct schema oci_seccomp_schema = SCHEMA_WITH_SET(struct oci_seccomp, seccomp_fields);

static const struct field intel_rdt_fields[] = {
	FIELD_STRING(struct oci_intel_rdt, clos_id, "closID", OPTIONAL),
	FIELD_STRINGS(struct oci_intel_rdt, schemata, "schemata", OPTIONAL),
	FIELD_STRING(struct oci_intel_rdt, l3_cache_schema, "l3CacheSchema", OPTIONAL),
	FIELD_STRING(struct oci_intel_rdt, mem_bw_schema, "memBwSchema", OPTIONAL),
	FIELD_BOOL(struct oci_intel_rdt, enable_monitoring, "enableMonitoring", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_intel_rdt_schema = SCHEMA_WITH_SET(struct oci_intel_rdt, intel_rdt_fields);

static const struct field memory_policy_fields[] = {
	FIELD_STRING(struct oci_memory_policy, mode, "mode", OPTIONAL),
	FIELD_STRING(struct oci_memory_policy, nodes, "nodes", OPTIONAL),
	FIELD_STRINGS(struct oci_memory_policy, flags, "flags", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_memory_policy_schema =
	SCHEMA_WITH_SET(struct oci_memory_policy, memory_policy_fields);

static const struct field personality_fields[] = {
	FIELD_STRING(struct oci_personality, domain, "domain", REQUIRED),
	FIELD_STRINGS(struct oci_personality, flags, "flags", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_personality_schema =
	SCHEMA_WITH_SET(struct oci_personality, personality_fields);

static const struct field linux_fields[] = {
	FIELD_LIST(struct oci_linux, namespaces, "namespaces", OPTIONAL, oci_namespace),
	FIELD_LIST(struct oci_linux, uid_mappings, "uidMappings", OPTIONAL, oci_id_mapping),
	FIELD_LIST(struct oci_linux, gid_mappings, "gidMappings", OPTIONAL, oci_id_mapping),
	FIELD_MAP(struct oci_linux, time_offsets, "timeOffsets", OPTIONAL, oci_time_offset),
	FIELD_LIST(struct oci_linux, devices, "devices", OPTIONAL, oci_device),
	FIELD_MAP(struct oci_linux, net_devices, "netDevices", OPTIONAL, oci_net_device),
	FIELD_PAIRS(struct oci_linux, sysctl, "sysctl", OPTIONAL),
	FIELD_STRING(struct oci_linux, cgroups_path, "cgroupsPath", OPTIONAL),
	FIELD_OBJECT(struct oci_linux, resources, "resources", OPTIONAL, oci_resources),
	FIELD_OBJECT(struct oci_linux, seccomp, "seccomp", OPTIONAL, oci_seccomp),
	FIELD_STRING(struct oci_linux, rootfs_propagation, "rootfsPropagation", OPTIONAL),
	FIELD_STRING(struct oci_linux, mount_label, "mountLabel", OPTIONAL),
	FIELD_STRINGS(struct oci_linux, masked_paths, "maskedPaths", OPTIONAL),
	FIELD_STRINGS(struct oci_linux, readonly_paths, "readonlyPaths", OPTIONAL),
	FIELD_OBJECT(struct oci_linux, intel_rdt, "intelRdt", OPTIONAL, oci_intel_rdt),
	FIELD_OBJECT(struct oci_linux, memory_policy, "memoryPolicy", OPTIONAL, oci_memory_policy),
	FIELD_OBJECT(struct oci_linux, personality, "personality", OPTIONAL, oci_personality),
	FIELD_END,
};
static const struct schema oci_linux_schema = SCHEMA_WITH_SET(struct oci_linux, linux_fields);

static const struct field config_fields[] = {
	FIELD_STRING(struct oci_config, oci_version, "ociVersion", OPTIONAL),
	FIELD_OBJECT(struct oci_config, process, "process", OPTIONAL, oci_process),
	FIELD_OBJECT(struct oci_config, root, "root", OPTIONAL, oci_root),
	FIELD_STRING(struct oci_config, hostname, "hostname", OPTIONAL),
	FIELD_STRING(struct oci_config, domainname, "domainname", OPTIONAL),
	FIELD_LIST(struct oci_config, mounts, "mounts", OPTIONAL, oci_mount),
	FIELD_OBJECT(struct oci_config, hooks, "hooks", OPTIONAL, oci_hooks),
	FIELD_PAIRS(struct oci_config, annotations, "annotations", OPTIONAL),
	FIELD_OBJECT(struct oci_config, linux_, "linux", OPTIONAL, oci_linux),
	FIELD_END,
};
const struct schema oci_config_schema = SCHEMA(struct oci_config, config_fields);

static const struct field state_fields[] = {
	FIELD_STRING(struct oci_state, oci_version, "ociVersion", OPTIONAL),
	FIELD_STRING(struct oci_state, id, "id", OPTIONAL),
	FIELD_UINT32(struct oci_state, pid, "pid", OPTIONAL),
	FIELD_STRING(struct oci_state, status, "status", OPTIONAL),
	FIELD_STRING(struct oci_state, bundle, "bundle", OPTIONAL),
	FIELD_STRING(struct oci_state, rootfs, "rootfs", OPTIONAL),
	FIELD_STRING(struct oci_state, created, "created", OPTIONAL),
	FIELD_PAIRS(struct oci_state, annotations, "annotations", OPTIONAL),
	FIELD_STRING(struct oci_state, owner, "owner", OPTIONAL),
	FIELD_END,
};
const struct schema oci_state_schema = SCHEMA(struct oci_state, state_fields);
