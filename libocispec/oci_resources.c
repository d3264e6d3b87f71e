/* The fields of `linux.resources`. */
#include "libocispec/fields.h"
#include "libocispec/oci.h"

static const struct field device_rule_fields[] = {
	FIELD_BOOL(struct oci_device_rule, allow, "allow", ALWAYS_WRITTEN),
	FIELD_STRING(struct oci_device_rule, type, "type", OPTIONAL),
	FIELD_INT(struct oci_device_rule, major, "major", OPTIONAL),
	FIELD_INT(struct oci_device_rule, minor, "minor", OPTIONAL),
	FIELD_STRING(struct oci_device_rule, access, "access", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_device_rule_schema = SCHEMA(struct oci_device_rule, device_rule_fields);

static const struct field memory_fields[] = {
	FIELD_INT(struct oci_memory, limit, "limit", OPTIONAL),
	FIELD_INT(struct oci_memory, reservation, "reservation", OPTIONAL),
	FIELD_INT(struct oci_memory, swap, "swap", OPTIONAL),
	FIELD_INT(struct oci_memory, kernel, "kernel", OPTIONAL),
	FIELD_INT(struct oci_memory, kernel_tcp, "kernelTCP", OPTIONAL),
	FIELD_UINT(struct oci_memory, swappiness, "swappiness", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_memory, disable_oom_killer, "disableOOMKiller", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_memory, use_hierarchy, "useHierarchy", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_memory, check_before_update, "checkBeforeUpdate", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_memory_schema = SCHEMA_WITH_SET(struct oci_memory, memory_fields);

static const struct field cpu_fields[] = {
	FIELD_UINT(struct oci_cpu, shares, "shares", OPTIONAL),
	FIELD_INT(struct oci_cpu, quota, "quota", OPTIONAL),
	FIELD_UINT(struct oci_cpu, burst, "burst", OPTIONAL),
	FIELD_UINT(struct oci_cpu, period, "period", OPTIONAL),
	FIELD_INT(struct oci_cpu, realtime_runtime, "realtimeRuntime", OPTIONAL),
	FIELD_UINT(struct oci_cpu, realtime_period, "realtimePeriod", OPTIONAL),
	FIELD_STRING(struct oci_cpu, cpus, "cpus", OPTIONAL),
	FIELD_STRING(struct oci_cpu, mems, "mems", OPTIONAL),
	FIELD_INT(struct oci_cpu, idle, "idle", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_cpu_schema = SCHEMA_WITH_SET(struct oci_cpu, cpu_fields);

static const struct field pids_fields[] = {
	FIELD_INT(struct oci_pids, limit, "limit", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_pids_schema = SCHEMA_WITH_SET(struct oci_pids, pids_fields);

static const struct field weight_device_fields[] = {
	FIELD_INT(struct oci_weight_device, major, "major", OPTIONAL),
	FIELD_INT(struct oci_weight_device, minor, "minor", OPTIONAL),
	FIELD_UINT_UP_TO(struct oci_weight_device, weight, "weight", OPTIONAL, UINT16_MAX),
	FIELD_UINT_UP_TO(struct oci_weight_device, leaf_weight, "leafWeight", OPTIONAL, UINT16_MAX),
	FIELD_END,
};
static const struct schema oci_weight_device_schema = SCHEMA(struct oci_weight_device, weight_device_fields);

static const struct field throttle_device_fields[] = {
	FIELD_INT(struct oci_throttle_device, major, "major", OPTIONAL),
	FIELD_INT(struct oci_throttle_device, minor, "minor", OPTIONAL),
	FIELD_UINT64(struct oci_throttle_device, rate, "rate", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_throttle_device_schema =
	SCHEMA(struct oci_throttle_device, throttle_device_fields);

static const struct field block_io_fields[] = {
	FIELD_UINT_UP_TO(struct oci_block_io, weight, "weight", OPTIONAL, UINT16_MAX),
	FIELD_UINT_UP_TO(struct oci_block_io, leaf_weight, "leafWeight", OPTIONAL, UINT16_MAX),
	FIELD_LIST(struct oci_block_io, weight_device, "weightDevice", OPTIONAL, oci_weight_device),
	FIELD_LIST(struct oci_block_io, read_bps, "throttleReadBpsDevice", OPTIONAL, oci_throttle_device),
	FIELD_LIST(struct oci_block_io, write_bps, "throttleWriteBpsDevice", OPTIONAL, oci_throttle_device),
	FIELD_LIST(struct oci_block_io, read_iops, "throttleReadIOPSDevice", OPTIONAL, oci_throttle_device),
	FIELD_LIST(struct oci_block_io, write_iops, "throttleWriteIOPSDevice", OPTIONAL, oci_throttle_device),
	FIELD_END,
};
static const struct schema oci_block_io_schema = SCHEMA_WITH_SET(struct oci_block_io, block_io_fields);

static const struct field hugepage_limit_fields[] = {
	FIELD_STRING(struct oci_hugepage_limit, page_size, "pageSize", REQUIRED),
	FIELD_UINT64(struct oci_hugepage_limit, limit, "limit", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_hugepage_limit_schema =
	SCHEMA(struct oci_hugepage_limit, hugepage_limit_fields);

static const struct field net_priority_fields[] = {
	FIELD_STRING(struct oci_net_priority, name, "name", REQUIRED),
	FIELD_UINT32(struct oci_net_priority, priority, "priority", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_net_priority_schema = SCHEMA(struct oci_net_priority, net_priority_fields);

static const struct field network_fields[] = {
	FIELD_UINT_UP_TO(struct oci_network, class_id, "classID", OPTIONAL, UINT32_MAX),
	FIELD_LIST(struct oci_network, priorities, "priorities", OPTIONAL, oci_net_priority),
	FIELD_END,
};
static const struct schema oci_network_schema = SCHEMA_WITH_SET(struct oci_network, network_fields);

static const struct field rdma_fields[] = {
	FIELD_UINT_UP_TO(struct oci_rdma, hca_handles, "hcaHandles", OPTIONAL, UINT32_MAX),
	FIELD_UINT_UP_TO(struct oci_rdma, hca_objects, "hcaObjects", OPTIONAL, UINT32_MAX),
	FIELD_END,
};
static const struct schema oci_rdma_schema = SCHEMA(struct oci_rdma, rdma_fields);

static const struct field resources_fields[] = {
	FIELD_LIST(struct oci_resources, devices, "devices", OPTIONAL, oci_device_rule),
	FIELD_OBJECT(struct oci_resources, memory, "memory", OPTIONAL, oci_memory),
	FIELD_OBJECT(struct oci_resources, cpu, "cpu", OPTIONAL, oci_cpu),
	FIELD_OBJECT(struct oci_resources, pids, "pids", OPTIONAL, oci_pids),
	FIELD_OBJECT(struct oci_resources, block_io, "blockIO", OPTIONAL, oci_block_io),
	FIELD_LIST(struct oci_resources, hugepage_limits, "hugepageLimits", OPTIONAL, oci_hugepage_limit),
	FIELD_OBJECT(struct oci_resources, network, "network", OPTIONAL, oci_network),
	FIELD_MAP(struct oci_resources, rdma, "rdma", OPTIONAL, oci_rdma),
	FIELD_PAIRS(struct oci_resources, unified, "unified", OPTIONAL),
	FIELD_END,
};
const struct schema oci_resources_schema = SCHEMA_WITH_SET(struct oci_resources, resources_fields);
