/* The containers that a new one would share a namespace with. */
#include "runtime/decide.h"

#include <sys/stat.h>

#include "base/text.h"

static int load_profile(const char *state_root, const char *id, const struct profile **profile,
			struct error *err)
{
	_cleanup_(container_close) struct container peer = CONTAINER_INIT;
	struct policy policy;

	TRY(container_open(state_root, id, CONTAINER_READ, &peer, err));
	TRY(container_load_policy(&peer, &policy, err));
	*profile = policy.profile;
	return 0;
}

static int inspect_namespace(const char *state_root, enum namespace_index index, struct decision *decision,
			     struct namespace_facts *facts, struct error *err)
{
	const struct namespace_type *type = &namespace_types[index];
	struct stat joined, own;
	struct state peer;

	if (fstat(decision->joined[index], &joined) < 0 ||
	    stat(text_format("/proc/self/ns/%s", type->file), &own) < 0)
		return fail_errno(err, "cannot identify the %s namespace", type->name);
	facts->is_host = joined.st_dev == own.st_dev && joined.st_ino == own.st_ino;
	if (facts->is_host || index == NAMESPACE_UTS)
		return 0;

	int found = container_find_by_namespace(state_root, type->flag, joined.st_ino, &peer, err);

	if (found <= 0)
		return found;
	if (load_profile(state_root, peer.id, &facts->peer, err) < 0)
		return fail_within(err, "cannot share the %s namespace of container %s", type->name, peer.id);
	facts->peer_id = peer.id;
	facts->peer_has_private_network = peer.private_network != 0;
	if (index == NAMESPACE_NETWORK && facts->peer_has_private_network)
		decision->network_peer = peer;
	return 0;
}

int peers_inspect(struct inspection *inspection, struct decision *decision, struct facts *facts,
		  struct error *err)
{
	static const enum namespace_index judged[] = { NAMESPACE_IPC, NAMESPACE_UTS, NAMESPACE_NETWORK,
						       NAMESPACE_PID };

	FOR_EACH_IN_ARRAY (index, judged) {
		struct namespace_facts *namespace = &facts->namespaces[*index];

		namespace->unknown = decision->joined[*index] < 0;
		if (!namespace->unknown &&
		    inspect_namespace(inspection->state_root, *index, decision, namespace, err) < 0) {
			TRY(inspection_tolerate(inspection, err));
			namespace->unknown = true;
		}
	}
	return 0;
}
