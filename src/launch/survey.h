/* Gathers the facts that a hardened profile judges a config by. Changes nothing on the host. */
#pragma once

#include "launch/resolve.h"

/* Reads `resolved`'s profile, rootfs and joined namespaces, and fills in its network peer. */
_must_check_ int survey(const struct resolve_request *request, struct resolved *resolved, struct facts *facts,
			struct error *err);

/* One entry for each of the config's mounts. `rootfs` is NULL if it is unknown. */
_must_check_ int survey_sources(const struct resolve_request *request, const char *rootfs,
				const struct source_facts **sources, struct error *err);

/* The sockets that command the host, and the directories that lead to them. */
struct socket_place {
	const char *path, *socket;
	struct file_id id; /* zero if it is absent */
};
typedef OCI_LIST(struct socket_place) socket_places;

socket_places survey_socket_places(void);
/* The name of an engine's socket that lies in the directory itself, wherever that is; or NULL. */
const char *survey_socket_in(int directory);
