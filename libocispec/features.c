/* The fields of the features document. */
#include "libocispec/features.h"

#include "libocispec/fields.h"

static const struct field feature_fields[] = {
	FIELD_MAYBE_BOOL(struct oci_feature, enabled, "enabled", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_feature_schema = SCHEMA(struct oci_feature, feature_fields);

static const struct field cgroup_features_fields[] = {
	FIELD_MAYBE_BOOL(struct oci_cgroup_features, v1, "v1", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_cgroup_features, v2, "v2", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_cgroup_features, systemd, "systemd", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_cgroup_features, systemd_user, "systemdUser", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_cgroup_features, rdma, "rdma", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_cgroup_features_schema =
	SCHEMA(struct oci_cgroup_features, cgroup_features_fields);

static const struct field seccomp_features_fields[] = {
	FIELD_MAYBE_BOOL(struct oci_seccomp_features, enabled, "enabled", OPTIONAL),
	FIELD_STRINGS(struct oci_seccomp_features, actions, "actions", OPTIONAL),
	FIELD_STRINGS(struct oci_seccomp_features, operators, "operators", OPTIONAL),
	FIELD_STRINGS(struct oci_seccomp_features, archs, "archs", OPTIONAL),
	FIELD_STRINGS(struct oci_seccomp_features, known_flags, "knownFlags", OPTIONAL),
	FIELD_STRINGS(struct oci_seccomp_features, supported_flags, "supportedFlags", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_seccomp_features_schema =
	SCHEMA(struct oci_seccomp_features, seccomp_features_fields);

static const struct field intel_rdt_features_fields[] = {
	FIELD_MAYBE_BOOL(struct oci_intel_rdt_features, enabled, "enabled", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_intel_rdt_features, schemata, "schemata", OPTIONAL),
	FIELD_MAYBE_BOOL(struct oci_intel_rdt_features, monitoring, "monitoring", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_intel_rdt_features_schema =
	SCHEMA(struct oci_intel_rdt_features, intel_rdt_features_fields);

static const struct field memory_policy_features_fields[] = {
	FIELD_STRINGS(struct oci_memory_policy_features, modes, "modes", OPTIONAL),
	FIELD_STRINGS(struct oci_memory_policy_features, flags, "flags", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_memory_policy_features_schema =
	SCHEMA(struct oci_memory_policy_features, memory_policy_features_fields);

static const struct field mount_features_fields[] = {
	FIELD_OBJECT(struct oci_mount_features, idmap, "idmap", OPTIONAL, oci_feature),
	FIELD_END,
};
static const struct schema oci_mount_features_schema =
	SCHEMA(struct oci_mount_features, mount_features_fields);

static const struct field linux_features_fields[] = {
	FIELD_STRINGS(struct oci_linux_features, namespaces, "namespaces", OPTIONAL),
	FIELD_STRINGS(struct oci_linux_features, capabilities, "capabilities", OPTIONAL),
	FIELD_OBJECT(struct oci_linux_features, cgroup, "cgroup", OPTIONAL, oci_cgroup_features),
	FIELD_OBJECT(struct oci_linux_features, seccomp, "seccomp", OPTIONAL, oci_seccomp_features),
	FIELD_OBJECT(struct oci_linux_features, apparmor, "apparmor", OPTIONAL, oci_feature),
	FIELD_OBJECT(struct oci_linux_features, selinux, "selinux", OPTIONAL, oci_feature),
	FIELD_OBJECT(struct oci_linux_features, intel_rdt, "intelRdt", OPTIONAL, oci_intel_rdt_features),
	FIELD_OBJECT(struct oci_linux_features, memory_policy, "memoryPolicy", OPTIONAL,
		     oci_memory_policy_features),
	FIELD_OBJECT(struct oci_linux_features, mount_extensions, "mountExtensions", OPTIONAL,
		     oci_mount_features),
	FIELD_OBJECT(struct oci_linux_features, net_devices, "netDevices", OPTIONAL, oci_feature),
	FIELD_END,
};
static const struct schema oci_linux_features_schema =
	SCHEMA(struct oci_linux_features, linux_features_fields);

static const struct field features_fields[] = {
	FIELD_STRING(struct oci_features, oci_version_min, "ociVersionMin", OPTIONAL),
	FIELD_STRING(struct oci_features, oci_version_max, "ociVersionMax", OPTIONAL),
	FIELD_STRINGS(struct oci_features, hooks, "hooks", OPTIONAL),
	FIELD_STRINGS(struct oci_features, mount_options, "mountOptions", OPTIONAL),
	FIELD_OBJECT(struct oci_features, linux_, "linux", OPTIONAL, oci_linux_features),
	FIELD_PAIRS(struct oci_features, annotations, "annotations", OPTIONAL),
	FIELD_STRINGS(struct oci_features, potentially_unsafe_config_annotations,
		      "potentiallyUnsafeConfigAnnotations", OPTIONAL),
	FIELD_END,
};
const struct schema oci_features_schema = SCHEMA(struct oci_features, features_fields);
