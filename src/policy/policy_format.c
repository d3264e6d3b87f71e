/*
 * The stored form of the policy. A release that passed over a control would drop it in silence, so any new
 * key that restricts the container needs a new POLICY_FORMAT.
 */
#include "policy/policy.h"

#include "base/arena.h"
#include "base/document.h"
#include "libocispec/fields.h"
#include "policy/profile/profile.h"

static const char *const list_names[] = { "strict", "agent", "engine" };
static const char *const root_kind_names[] = { "given", "overlay", "empty" };
static const char *const isolation_names[] = { "namespaces", "gvisor", "wasm", "microvm" };

static const struct field syscall_policy_fields[] = {
	FIELD_BOOL(struct syscall_policy, enforced, "enforced", REQUIRED),
	FIELD_ENUM(struct syscall_policy, list, "list", REQUIRED, list_names),
	FIELD_STRINGS(struct syscall_policy, additions, "additions", OPTIONAL),
	FIELD_BOOL(struct syscall_policy, drops_setuid, "dropsSetuid", OPTIONAL),
	FIELD_END,
};
static const struct schema syscall_policy_schema = SCHEMA(struct syscall_policy, syscall_policy_fields);

static const struct field scratch_fields[] = {
	FIELD_UINT64(struct scratch, size, "size", REQUIRED),
	FIELD_BOOL(struct scratch, executable, "executable", OPTIONAL),
	FIELD_STRINGS(struct scratch, directories, "directories", OPTIONAL),
	FIELD_BOOL(struct scratch, has_run, "run", OPTIONAL),
	FIELD_STRING(struct scratch, home, "home", OPTIONAL),
	FIELD_BOOL(struct scratch, in_engine_root, "inEngineRoot", OPTIONAL),
	FIELD_END,
};
static const struct schema scratch_schema = SCHEMA(struct scratch, scratch_fields);

static const struct field root_file_fields[] = {
	FIELD_STRING(struct root_file, path, "path", REQUIRED),
	FIELD_STRING(struct root_file, link, "link", OPTIONAL),
	FIELD_STRING(struct root_file, text, "text", OPTIONAL),
	FIELD_END,
};
static const struct schema root_file_schema = SCHEMA(struct root_file, root_file_fields);

static const struct field root_recipe_fields[] = {
	FIELD_ENUM(struct root_recipe, kind, "kind", REQUIRED, root_kind_names),
	FIELD_LIST(struct root_recipe, files, "files", OPTIONAL, root_file),
	FIELD_END,
};
const struct schema root_recipe_schema = SCHEMA(struct root_recipe, root_recipe_fields);

static const struct field layer_fields[] = {
	FIELD_STRING(struct layer, destination, "destination", REQUIRED),
	FIELD_STRING(struct layer, name, "name", REQUIRED),
	FIELD_END,
};
const struct schema layer_schema = SCHEMA(struct layer, layer_fields);

static const struct field box_policy_fields[] = {
	FIELD_STRING(struct box_policy, directory, "directory", OPTIONAL),
	FIELD_LIST(struct box_policy, layers, "layers", OPTIONAL, layer),
	FIELD_END,
};
const struct schema box_policy_schema = SCHEMA(struct box_policy, box_policy_fields);

static const struct field users_policy_fields[] = {
	FIELD_UINT32(struct users_policy, ids.first, "firstId", REQUIRED),
	FIELD_IDS(struct users_policy, ids.high, "highIds", OPTIONAL),
	FIELD_BOOL(struct users_policy, owns_network, "ownsNetwork", OPTIONAL),
	FIELD_END,
};
static const struct schema users_policy_schema = SCHEMA(struct users_policy, users_policy_fields);

static const struct field monitor_policy_fields[] = {
	FIELD_UINT64(struct monitor_policy, timeout_ms, "timeoutMs", REQUIRED),
	FIELD_UINT64(struct monitor_policy, cpu_time_ms, "cpuTimeMs", REQUIRED),
	FIELD_UINT64(struct monitor_policy, idle_ms, "idleMs", OPTIONAL),
	FIELD_UINT64(struct monitor_policy, disk, "disk", OPTIONAL),
	FIELD_STRING(struct monitor_policy, audit, "audit", OPTIONAL),
	FIELD_BOOL(struct monitor_policy, reports, "reports", OPTIONAL),
	FIELD_BOOL(struct monitor_policy, deaf, "deaf", OPTIONAL),
	FIELD_BOOL(struct monitor_policy, drops_setuid, "dropsSetuid", OPTIONAL),
	FIELD_STRINGS(struct monitor_policy, allow_hosts, "allowHosts", OPTIONAL),
	FIELD_STRINGS(struct monitor_policy, secrets, "secrets", OPTIONAL),
	FIELD_IDS(struct monitor_policy, inbound, "inbound", OPTIONAL),
	FIELD_IDS(struct monitor_policy, inbound_outside, "inboundOutside", OPTIONAL),
	FIELD_BOOL(struct monitor_policy, inbound_any, "inboundAny", OPTIONAL),
	FIELD_END,
};
const struct schema monitor_policy_schema = SCHEMA(struct monitor_policy, monitor_policy_fields);

static const struct field judged_source_fields[] = {
	FIELD_UINT64(struct judged_source, id.device, "device", REQUIRED),
	FIELD_UINT64(struct judged_source, id.inode, "inode", REQUIRED),
	FIELD_BOOL(struct judged_source, owner_as_root, "ownerAsRoot", OPTIONAL),
	FIELD_END,
};
static const struct schema judged_source_schema = SCHEMA(struct judged_source, judged_source_fields);

static const struct field service_policy_fields[] = {
	FIELD_STRINGS(struct service_policy, env, "env", OPTIONAL),
	FIELD_STRING(struct service_policy, notify_directory, "notifyDirectory", OPTIONAL),
	FIELD_END,
};
static const struct schema service_policy_schema = SCHEMA(struct service_policy, service_policy_fields);

/* The profile and the changes have the forms that `explain --json` prints. */
struct stored_policy {
	uint32_t format;
	const struct json *profile, *changes;
	struct policy policy;
};

static const struct field stored_fields[] = {
	FIELD_UINT32(struct stored_policy, format, "format", REQUIRED),
	FIELD_JSON(struct stored_policy, profile, "profile", REQUIRED),
	FIELD_JSON(struct stored_policy, changes, "changes", REQUIRED),
	FIELD_OBJECT(struct stored_policy, policy.config, "config", REQUIRED, oci_config),
	FIELD_OBJECT(struct stored_policy, policy.service, "service", OPTIONAL, service_policy),
	FIELD_BOOL(struct stored_policy, policy.no_pivot, "noPivot", OPTIONAL),
	FIELD_BOOL(struct stored_policy, policy.sandbox, "sandbox", OPTIONAL),
	/* A release that lacks these two refuses the profile, which has `userns`. */
	FIELD_BOOL(struct stored_policy, policy.private_users, "privateUsers", OPTIONAL),
	FIELD_OBJECT(struct stored_policy, policy.users, "users", OPTIONAL, users_policy),
	FIELD_BOOL(struct stored_policy, policy.private_network, "privateNetwork", REQUIRED),
	FIELD_BOOL(struct stored_policy, policy.gateway_resolves, "gatewayResolves", OPTIONAL),
	FIELD_ENUM(struct stored_policy, policy.isolation, "isolation", OPTIONAL, isolation_names),
	FIELD_STRING(struct stored_policy, policy.isolation_engine, "isolationEngine", OPTIONAL),
	FIELD_UINT64(struct stored_policy, policy.wall_pids, "wallPids", OPTIONAL),
	FIELD_BOOL(struct stored_policy, policy.wall_uses_host_network, "wallUsesHostNetwork", OPTIONAL),
	FIELD_OBJECT(struct stored_policy, policy.root, "root", REQUIRED, root_recipe),
	FIELD_OBJECT(struct stored_policy, policy.scratch, "scratch", REQUIRED, scratch),
	FIELD_OBJECT(struct stored_policy, policy.box, "box", OPTIONAL, box_policy),
	FIELD_OBJECT(struct stored_policy, policy.monitor, "monitor", REQUIRED, monitor_policy),
	FIELD_LIST(struct stored_policy, policy.secrets.list, "secrets", OPTIONAL, secret),
	FIELD_STRING(struct stored_policy, policy.secrets.authority, "secretsAuthority", OPTIONAL),
	FIELD_OBJECT(struct stored_policy, policy.syscalls, "syscalls", REQUIRED, syscall_policy),
	FIELD_LIST(struct stored_policy, policy.judged_sources, "sources", OPTIONAL, judged_source),
	FIELD_END,
};
static const struct schema stored_schema = SCHEMA(struct stored_policy, stored_fields);

/* The earliest format that has all of this policy's controls. */
static uint32_t format_for(const struct policy *policy)
{
	return policy->isolation == ISOLATION_NAMESPACES ? 1 : 2;
}

struct json *policy_to_json(const struct policy *policy)
{
	struct stored_policy stored = {
		.format = format_for(policy),
		.profile = profile_to_json(policy->profile),
		.changes = changes_to_json(policy->changes),
		.policy = *policy,
	};

	return document_encode(&stored_schema, &stored);
}

int policy_from_json(const char *name, const struct json *root, struct policy *policy, struct error *err)
{
	struct profile *profile = NEW(struct profile);
	struct stored_policy stored = { 0 };

	TRY(document_check_format(name, root, POLICY_FORMAT, err));
	TRY(document_decode(&stored_schema, name, root, &stored, err));
	TRY(profile_from_container(stored.profile, profile, err));
	TRY(changes_from_json(stored.changes, &stored.policy.changes, err));
	*policy = stored.policy;
	policy->profile = profile;
	policy->hardened = profile->hardened;
	return 0;
}
