/* The fields of `process`. */
#include "libocispec/fields.h"
#include "libocispec/oci.h"

static const struct field user_fields[] = {
	FIELD_UINT32(struct oci_user, uid, "uid", OPTIONAL),
	FIELD_UINT32(struct oci_user, gid, "gid", OPTIONAL),
	FIELD_UINT_UP_TO(struct oci_user, umask, "umask", OPTIONAL, UINT32_MAX),
	FIELD_IDS(struct oci_user, additional_gids, "additionalGids", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_user_schema = SCHEMA_WITH_SET(struct oci_user, user_fields);

static const struct field capabilities_fields[] = {
	FIELD_STRINGS(struct oci_capabilities, bounding, "bounding", OPTIONAL),
	FIELD_STRINGS(struct oci_capabilities, effective, "effective", OPTIONAL),
	FIELD_STRINGS(struct oci_capabilities, inheritable, "inheritable", OPTIONAL),
	FIELD_STRINGS(struct oci_capabilities, permitted, "permitted", OPTIONAL),
	FIELD_STRINGS(struct oci_capabilities, ambient, "ambient", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_capabilities_schema =
	SCHEMA_WITH_SET(struct oci_capabilities, capabilities_fields);

static const struct field rlimit_fields[] = {
	FIELD_STRING(struct oci_rlimit, type, "type", REQUIRED),
	FIELD_UINT64(struct oci_rlimit, hard, "hard", OPTIONAL),
	FIELD_UINT64(struct oci_rlimit, soft, "soft", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_rlimit_schema = SCHEMA(struct oci_rlimit, rlimit_fields);

static const struct field console_size_fields[] = {
	FIELD_UINT32(struct oci_console_size, height, "height", OPTIONAL),
	FIELD_UINT32(struct oci_console_size, width, "width", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_console_size_schema =
	SCHEMA_WITH_SET(struct oci_console_size, console_size_fields);

static const struct field scheduler_fields[] = {
	FIELD_STRING(struct oci_scheduler, policy, "policy", REQUIRED),
	FIELD_INT_UP_TO(struct oci_scheduler, nice, "nice", OPTIONAL, INT32_MAX),
	FIELD_INT_UP_TO(struct oci_scheduler, priority, "priority", OPTIONAL, INT32_MAX),
	FIELD_STRINGS(struct oci_scheduler, flags, "flags", OPTIONAL),
	FIELD_UINT(struct oci_scheduler, runtime, "runtime", OPTIONAL),
	FIELD_UINT(struct oci_scheduler, deadline, "deadline", OPTIONAL),
	FIELD_UINT(struct oci_scheduler, period, "period", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_scheduler_schema = SCHEMA_WITH_SET(struct oci_scheduler, scheduler_fields);

static const struct field io_priority_fields[] = {
	FIELD_STRING(struct oci_io_priority, class, "class", REQUIRED),
	FIELD_INT_UP_TO(struct oci_io_priority, priority, "priority", OPTIONAL, INT32_MAX),
	FIELD_END,
};
static const struct schema oci_io_priority_schema =
	SCHEMA_WITH_SET(struct oci_io_priority, io_priority_fields);

static const struct field cpu_affinity_fields[] = {
	FIELD_STRING(struct oci_cpu_affinity, initial, "initial", OPTIONAL),
	FIELD_STRING(struct oci_cpu_affinity, final, "final", OPTIONAL),
	FIELD_END,
};
static const struct schema oci_cpu_affinity_schema =
	SCHEMA_WITH_SET(struct oci_cpu_affinity, cpu_affinity_fields);

static const struct field process_fields[] = {
	FIELD_BOOL(struct oci_process, terminal, "terminal", OPTIONAL),
	FIELD_OBJECT(struct oci_process, console_size, "consoleSize", OPTIONAL, oci_console_size),
	FIELD_OBJECT(struct oci_process, user, "user", OPTIONAL, oci_user),
	FIELD_STRINGS(struct oci_process, args, "args", OPTIONAL),
	FIELD_STRINGS(struct oci_process, env, "env", OPTIONAL),
	FIELD_STRING(struct oci_process, cwd, "cwd", OPTIONAL),
	FIELD_OBJECT(struct oci_process, capabilities, "capabilities", OPTIONAL, oci_capabilities),
	FIELD_LIST(struct oci_process, rlimits, "rlimits", OPTIONAL, oci_rlimit),
	FIELD_BOOL(struct oci_process, no_new_privileges, "noNewPrivileges", OPTIONAL),
	FIELD_STRING(struct oci_process, apparmor_profile, "apparmorProfile", OPTIONAL),
	FIELD_STRING(struct oci_process, selinux_label, "selinuxLabel", OPTIONAL),
	FIELD_INT_UP_TO(struct oci_process, oom_score_adj, "oomScoreAdj", OPTIONAL, INT32_MAX),
	FIELD_OBJECT(struct oci_process, scheduler, "scheduler", OPTIONAL, oci_scheduler),
	FIELD_OBJECT(struct oci_process, io_priority, "ioPriority", OPTIONAL, oci_io_priority),
	FIELD_OBJECT(struct oci_process, exec_cpu_affinity, "execCPUAffinity", OPTIONAL, oci_cpu_affinity),
	FIELD_END,
};
const struct schema oci_process_schema = SCHEMA_WITH_SET(struct oci_process, process_fields);
