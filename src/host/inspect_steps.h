/* The parts of inspect_host. */
#pragma once

#include "host/inspect.h"
#include "sys/file.h"

/* `sources` has one entry for each of the config's mounts. */
_must_check_ int inspect_sources(const struct inspection *inspection, struct source_facts *sources,
				 struct error *err);
/* Afterwards. `image` is NULL if the container's root will not show one. */
void inspect_destinations(const struct oci_config *config, const char *image, struct source_facts *sources);

/* Once the facts have the sources, the image and the peers. */
_must_check_ int inspect_users(struct inspection *inspection, struct facts *facts, struct error *err);
/* After that. */
_must_check_ int inspect_owners(const struct inspection *inspection, const struct facts *facts,
				struct source_facts *sources, struct error *err);

/* After inspect_sources: which of them belong to a service of the image's. */
_must_check_ int inspect_service_owners(const struct inspection *inspection, struct source_facts *sources,
					struct error *err);

/* The sockets that command the host, and the directories that lead to them. */
struct socket_place {
	const char *path, *socket;
	struct file_id id; /* zero if it is absent */
};
typedef OCI_LIST(struct socket_place) socket_places;

/*
 * `result` if a lookup failed for want of memory or descriptors, and otherwise 0. Any user can cause the
 * other errors, with a link or a dead mount, and so could stop everybody's containers.
 */
int shortage_only(int result);

/* These two return a bare negative errno if they could not look. */
_must_check_ int inspect_socket_places(socket_places *places);
/* The name of an engine's socket that lies in the directory itself, wherever that is; or NULL. */
_must_check_ int inspect_socket_in(int directory, const char **found);
