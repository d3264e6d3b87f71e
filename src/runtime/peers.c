/* The containers that a new one would share a namespace with. */
#include "runtime/decide.h"

#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"

static int load_policy(const char *state_root, const char *id, struct policy *policy, struct error *err)
{
	_cleanup_(container_close) struct container peer = CONTAINER_INIT;

	TRY(container_open(state_root, id, CONTAINER_READ, &peer, err));
	return container_load_policy(&peer, policy, err);
}

/*
 * Looks for the container that runs the gateway of the private network in which `peers` are, and makes it the
 * peer. Format 1 does not record that, so its containers are taken to have the gateway that they asked for.
 */
static int find_gateway(const char *state_root, state_list peers, struct namespace_facts *facts,
			struct error *err)
{
	FOR_EACH (peer, peers) {
		struct policy policy;
		int result = load_policy(state_root, peer->id, &policy, err);

		if (result == -ENOENT) /* deleted meanwhile */
			continue;
		if (result < 0)
			return fail_within(err, "cannot share the network of container %s", peer->id);
		if (peer->format > 1 && !policy_needs_gateway(&policy)) {
			LIST_APPEND(facts->without_gateway, policy.profile);
			continue;
		}
		facts->without_gateway.count = 0;
		if (peer->format > 1) {
			facts->peer = policy.profile;
			facts->peer_secrets = policy.secrets;
			facts->peer_id = peer->id;
		}
		break;
	}
	return 0;
}

static int inspect_namespace(struct inspection *inspection, enum namespace_index index,
			     struct decision *decision, struct namespace_facts *facts, struct error *err)
{
	const char *state_root = inspection->state_root;
	const struct namespace_type *type = &namespace_types[index];
	struct stat joined, own;
	state_list peers = { 0 };
	struct policy policy;

	if (fstat(decision->joined[index], &joined) < 0 ||
	    stat(text_format("/proc/self/ns/%s", type->file), &own) < 0)
		return fail_errno(err, "cannot identify the %s namespace", type->name);
	facts->is_host = joined.st_dev == own.st_dev && joined.st_ino == own.st_ino;
	if (facts->is_host || index == NAMESPACE_UTS || index == NAMESPACE_USER)
		return 0;
	TRY(container_find_by_namespace(state_root, type->flag, joined.st_ino, &peers, err));
	if (peers.count == 0)
		return 0;

	/* The oldest is the one that the others joined. */
	const struct state *peer = peers.items;

	if (load_policy(state_root, peer->id, &policy, err) < 0)
		return fail_within(err, "cannot share the %s namespace of container %s", type->name,
				   peer->id);
	facts->peer = policy.profile;
	facts->peer_secrets = policy.secrets;
	facts->peer_id = peer->id;
	facts->peer_users = policy.users;
	if (policy.private_users && !inspection->peer_id) {
		if (container_open_private_users(peer, &decision->users.namespace, err) < 0)
			return fail_within(err, "cannot share the user namespace of container %s", peer->id);
		decision->users_peer = *peer;
		inspection->peer_id = peer->id;
		inspection->peer_ids = policy.users.ids;
	}
	facts->peer_is_microvm = policy.isolation == ISOLATION_MICROVM;
	facts->peer_keeps_own_stack = policy.isolation == ISOLATION_GVISOR && !policy.wall_uses_host_network;
	facts->peer_has_private_network = peer->private_network != 0;
	if (index != NAMESPACE_NETWORK || !facts->peer_has_private_network)
		return 0;
	decision->network_peer = *peer;
	/* A path to the private network itself gives a new gateway no outside to stand in. */
	if (peer->private_network == joined.st_ino)
		return 0;
	/* Some may have joined by that path, so they are listed by it. */
	peers = (state_list){ 0 };
	TRY(container_find_by_namespace(state_root, type->flag, peer->private_network, &peers, err));
	return find_gateway(state_root, peers, facts, err);
}

int peers_inspect(struct inspection *inspection, struct decision *decision, struct facts *facts,
		  struct error *err)
{
	static const enum namespace_index judged[] = { NAMESPACE_IPC, NAMESPACE_UTS, NAMESPACE_NETWORK,
						       NAMESPACE_PID, NAMESPACE_USER };

	FOR_EACH_IN_ARRAY (index, judged) {
		struct namespace_facts *namespace = &facts->namespaces[*index];

		namespace->unknown = decision->joined[*index] < 0;
		if (!namespace->unknown &&
		    inspect_namespace(inspection, *index, decision, namespace, err) < 0) {
			TRY(inspection_tolerate(inspection, err));
			namespace->unknown = true;
		}
	}
	return 0;
}
