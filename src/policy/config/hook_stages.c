#include "policy/config/hook_stages.h"

const char *const hook_stage_names[HOOK_STAGE_COUNT] = {
	"prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop",
};

oci_hook_list hooks_of_stage(const struct oci_hooks *hooks, enum hook_stage stage)
{
	const oci_hook_list lists[HOOK_STAGE_COUNT] = {
		hooks->prestart,        hooks->create_runtime, hooks->create_container,
		hooks->start_container, hooks->poststart,      hooks->poststop,
	};

	return lists[stage];
}
