/* `update`, `pause` and `resume`: changes to a live container. */
#include "runtime/runtime.h"

#include "base/document.h"
#include "base/log.h"
#include "base/text.h"
#include "linux/cgroup/resource_changes.h"
#include "linux/rdt/rdt.h"
#include "runtime/audit.h"
#include "runtime/status.h"

static const char *device_rules_text(const struct oci_resources *resources)
{
	struct oci_resources only = { .devices = resources->devices };

	return document_print(document_encode(&oci_resources_schema, &only), 0);
}

/* Engines send the rules back with every update, so their presence cannot be an error. */
static void drop_device_rules(const struct oci_resources *saved, struct oci_resources *change)
{
	if (change->devices.count > 0 && !text_equal(device_rules_text(saved), device_rules_text(change)))
		log_warning(
			"update leaves the device rules as they are: create a new container to change them");
	change->devices = (__typeof__(change->devices)){ 0 };
}

static int update_rdt(const struct update *update, const char *id, struct oci_intel_rdt *saved,
		      struct error *err)
{
	const char *cache = update->l3_cache_schema, *bandwidth = update->mem_bw_schema;

	if (text_empty(cache) && text_empty(bandwidth))
		return 0;
	if (!saved->set)
		return fail(err, EINVAL,
			    "the container has no Intel RDT group: give its config linux.intelRdt");
	saved->l3_cache_schema = text_empty(cache) ? saved->l3_cache_schema : cache;
	saved->mem_bw_schema = text_empty(bandwidth) ? saved->mem_bw_schema : bandwidth;
	return rdt_apply(saved, id, err);
}

static int update_cgroup(const struct cgroup *cgroup, struct oci_resources *saved,
			 struct oci_resources *change, struct error *err)
{
	struct error ignored;

	resources_complete(saved, change);

	int result = cgroup_update(cgroup, change, err);

	if (result == 0)
		resources_merge(saved, change);
	else if (cgroup_update(cgroup, saved, &ignored) < 0)
		log_debug("cannot put the earlier limits back: %s", ignored.message);
	return result;
}

int container_update(const struct container *container, struct update *update, struct error *err)
{
	const struct state *state = &container->state;
	struct json *details = json_new(JSON_OBJECT);
	_cleanup_close_ int init = -1;
	struct policy policy;

	TRY(container_open_init(state, &init, err));
	TRY(container_load_policy(container, &policy, err));

	struct facts facts = { .allowed_devices =
				       host_devices_matching(policy.profile->settings.allow_devices) };
	struct oci_linux *saved = &policy.config.linux_;

	drop_device_rules(&saved->resources, &update->resources);
	TRY(profile_apply_to_update(&policy, &facts, update, err));
	TRY(update_rdt(update, state->id, &saved->intel_rdt, err));
	TRY(update_cgroup(&state->cgroup, &saved->resources, &update->resources, err));
	json_append(details, "resources", document_encode(&oci_resources_schema, &update->resources));
	audit_afterwards(&policy, state->id, "update", details);
	saved->set = true;
	return container_save_policy(container, &policy, err);
}

int container_pause(const struct container *container, bool paused, struct error *err)
{
	struct policy policy;
	enum status status;

	TRY(container_status(container, &status, err));
	if (paused && status != STATUS_RUNNING && status != STATUS_CREATED)
		return fail(err, ESRCH, "container not running: it is %s", status_names[status]);
	if (!paused && status != STATUS_PAUSED)
		return fail(err, EINVAL, "container not paused");
	TRY(container_load_policy(container, &policy, err));
	TRY(cgroup_freeze(&container->state.cgroup, paused, err));
	audit_afterwards(&policy, container->state.id, paused ? "pause" : "resume", NULL);
	return 0;
}
