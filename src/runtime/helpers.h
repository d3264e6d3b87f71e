/* The processes that some settings put beside a container: the supervisor, and the network gateway. */
#pragma once

#include "runtime/child.h"
#include "runtime/runtime.h"

/* While init builds the container. Records the supervisor in the state, which the caller saves later. */
_must_check_ int supervision_begin(const struct create_request *request, const struct plan *plan,
				   struct container *container, struct child *init, struct error *err);
/* When init is ready. */
_must_check_ int supervision_complete(const struct create_request *request, const struct plan *plan,
				      int engine_network, const struct container *container,
				      struct child *init, struct error *err);
/* For init's parent, once the container has been torn down. */
void supervision_reap(struct child *init);

/* Events of the audit log, if the profile has one. */
_must_check_ int audit_create(const struct resolved *resolved, const char *id, struct error *err);
_must_check_ int audit_process(const struct state *state, const char *event,
			       const struct oci_process *process, struct error *err);
