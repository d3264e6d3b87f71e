/* What a sandbox sees. */
#pragma once

#include "policy/layout.h"
#include "tools/sandbox/sandbox.h"

_must_check_ int layout_make(const struct sandbox_options *options, struct oci_config *config,
			     struct layout *layout, struct error *err);

/* The host's programs and libraries, and of /etc only what they need. */
_must_check_ int layout_add_system(struct oci_config *config, struct root_recipe *root, bool host_network,
				   struct error *err);
void layout_add_bind(struct oci_config *config, const char *source, const char *destination, bool writable);

/* For a command that the host has and the sandbox lacks: what to add. Otherwise NULL. */
const char *layout_suggest_mount(const struct oci_config *config, const char *command);
