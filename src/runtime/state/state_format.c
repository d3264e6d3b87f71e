/* The stored state. Keys may be added; any other change needs a new STATE_FORMAT and a migration. */
#include "runtime/state/state.h"

#include "base/document.h"
#include "base/text.h"
#include "libocispec/fields.h"

const char *const status_names[] = { "creating", "created", "running", "paused", "stopped" };
static const char *const manager_names[] = { "disabled", "cgroupfs", "systemd" };

static const struct field cgroup_directory_fields[] = {
	FIELD_STRING(struct cgroup_directory, controllers, "controllers", REQUIRED),
	FIELD_STRING(struct cgroup_directory, mount, "mount", REQUIRED),
	FIELD_STRING(struct cgroup_directory, path, "path", REQUIRED),
	FIELD_END,
};
static const struct schema cgroup_directory_schema = SCHEMA(struct cgroup_directory, cgroup_directory_fields);

static const struct field cgroup_fields[] = {
	FIELD_ENUM(struct cgroup, manager, "manager", REQUIRED, manager_names),
	FIELD_LIST(struct cgroup, directories, "directories", OPTIONAL, cgroup_directory),
	FIELD_STRING(struct cgroup, unit, "unit", OPTIONAL),
	FIELD_STRING(struct cgroup, slice, "slice", OPTIONAL),
	FIELD_BOOL(struct cgroup, user_manager, "userManager", OPTIONAL),
	FIELD_STRING(struct cgroup, owner, "owner", OPTIONAL),
	FIELD_END,
};
static const struct schema cgroup_schema = SCHEMA(struct cgroup, cgroup_fields);

static const struct field state_fields[] = {
	FIELD_UINT32(struct state, format, "format", REQUIRED),
	FIELD_STRING(struct state, id, "id", REQUIRED),
	FIELD_STRING(struct state, bundle, "bundle", REQUIRED),
	FIELD_STRING(struct state, rootfs, "rootfs", REQUIRED),
	FIELD_STRING(struct state, created, "created", REQUIRED),
	FIELD_UINT32(struct state, owner, "owner", REQUIRED),
	FIELD_PAIRS(struct state, annotations, "annotations", OPTIONAL),
	FIELD_UINT32(struct state, pid, "pid", REQUIRED),
	FIELD_UINT64(struct state, start_time, "startTime", REQUIRED),
	FIELD_BOOL(struct state, ready, "ready", OPTIONAL),
	FIELD_UINT32(struct state, monitor_pid, "monitorPid", OPTIONAL),
	FIELD_UINT64(struct state, monitor_start_time, "monitorStartTime", OPTIONAL),
	FIELD_UINT32(struct state, monitor_version, "monitorVersion", OPTIONAL),
	FIELD_BOOL(struct state, sandbox, "sandbox", OPTIONAL),
	FIELD_BOOL(struct state, has_wall_proxy, "wallProxy", OPTIONAL),
	FIELD_OBJECT(struct state, cgroup, "cgroup", OPTIONAL, cgroup),
	FIELD_STRING(struct state, rdt_group, "rdtGroup", OPTIONAL),
	FIELD_STRING(struct state, rdt_monitor, "rdtMonitor", OPTIONAL),
	FIELD_UINT64(struct state, engine_network, "engineNetwork", OPTIONAL),
	FIELD_STRING(struct state, engine_network_path, "engineNetworkPath", OPTIONAL),
	FIELD_UINT64(struct state, private_network, "privateNetwork", OPTIONAL),
	FIELD_UINT32(struct state, private_network_fd, "privateNetworkFd", OPTIONAL),
	FIELD_UINT64(struct state, pid_namespace, "pidNamespace", OPTIONAL),
	FIELD_UINT64(struct state, ipc_namespace, "ipcNamespace", OPTIONAL),
	FIELD_BOOL(struct state, owns_pid_namespace, "ownsPidNamespace", OPTIONAL),
	FIELD_BOOL(struct state, no_new_keyring, "noNewKeyring", OPTIONAL),
	FIELD_BOOL(struct state, has_poststop_hooks, "hasPoststopHooks", OPTIONAL),
	FIELD_UINT64(struct state, mount_under_rootfs, "mountUnderRootfs", OPTIONAL),
	FIELD_BOOL(struct state, scratch_in_rootfs, "scratchInRootfs", OPTIONAL),
	FIELD_END,
};
const struct schema state_schema = SCHEMA(struct state, state_fields);

/* The keys that only format 1 has. */
static const struct field format_1_fields[] = {
	FIELD_UINT32(struct state, monitor_pid, "supervisorPid", OPTIONAL),
	FIELD_UINT64(struct state, monitor_start_time, "supervisorStartTime", OPTIONAL),
	FIELD_JSON(struct state, format_1.profile, "profile", REQUIRED),
	FIELD_JSON(struct state, format_1.changes, "changes", OPTIONAL),
	FIELD_STRING(struct state, format_1.audit, "audit", OPTIONAL),
	FIELD_BOOL(struct state, format_1.reports, "reports", OPTIONAL),
	FIELD_END,
};
static const struct schema format_1_schema = SCHEMA(struct state, format_1_fields);

int state_decode(const char *name, const struct json *root, struct state *out, struct error *err)
{
	TRY(document_check_format(name, root, STATE_FORMAT, err));
	TRY(document_decode(&state_schema, name, root, out, err));
	if (out->format > 1)
		return 0;
	out->monitor_version = 1;
	return document_decode(&format_1_schema, name, root, out, err);
}
