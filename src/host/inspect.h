/* Gathers the facts that a hardened profile judges a config by. Changes nothing on the host. */
#pragma once

#include "runtime/decide.h"

/* Reads `resolved`'s profile, rootfs and joined namespaces, and fills in its network peer. */
_must_check_ int inspect_host(const struct resolve_request *request, struct resolved *resolved,
			      struct facts *facts, struct error *err);

/* One entry for each of the config's mounts. */
_must_check_ int inspect_sources(const struct resolve_request *request, const struct resolved *resolved,
				 const struct source_facts **sources, struct error *err);

/* The user namespaces made so far, so that volumes with one owner share one. */
struct owner_mapping {
	uint32_t uid, gid;
	int fd;
};
typedef OCI_LIST(struct owner_mapping) owner_mappings;

_must_check_ int inspect_owner(const struct resolve_request *request, owner_mappings *made,
			       struct source_facts *source, struct error *err);

/* The sockets that command the host, and the directories that lead to them. */
struct socket_place {
	const char *path, *socket;
	struct file_id id; /* zero if it is absent */
};
typedef OCI_LIST(struct socket_place) socket_places;

socket_places inspect_socket_places(void);
/* The name of an engine's socket that lies in the directory itself, wherever that is; or NULL. */
const char *inspect_socket_in(int directory);
