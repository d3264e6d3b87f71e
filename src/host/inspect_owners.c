/* For `volume-owner: map`: whose a volume is, and whether it can be id-mapped, found out by trying it. */
#include "host/inspect_steps.h"

#include <sys/param.h>

#include "base/list.h"
#include "host/host.h"
#include "sys/id_maps.h"
#include "sys/passwd.h"
#include "sys/syscalls.h"

#define NOBODY 65534
/* UID_MIN, as every distribution has it. */
#define FIRST_PERSON 1000

struct owner_mapping {
	uint32_t uid, gid;
	int fd;
};

/* The user namespaces made so far, so that volumes with one owner share one. */
struct owner_mappings {
	struct private_ids ids;
	OCI_LIST(struct owner_mapping) made;
};

static void add_part(oci_id_mappings *mappings, const struct oci_id_mapping *whole, uint64_t from,
		     uint64_t to)
{
	from = MAX(from, whole->container_id);
	to = MIN(to, (uint64_t)whole->container_id + whole->size);
	if (from < to)
		LIST_APPEND(*mappings, (struct oci_id_mapping){ .container_id = (uint32_t)from,
								.host_id = whole->host_id + (uint32_t)from -
									   whole->container_id,
								.size = (uint32_t)(to - from) });
}

/* From ids on disk to ids as seen. The owner is root, root is nothing, and the others stay as they are. */
static oci_id_mappings owner_as_root(const struct private_ids *ids, uint32_t owner)
{
	oci_id_mappings usual = private_ids_mappings(ids), mappings = { 0 };

	LIST_APPEND(mappings,
		    (struct oci_id_mapping){ .container_id = owner, .host_id = ids->first, .size = 1 });
	FOR_EACH (whole, usual) {
		add_part(&mappings, whole, 1, owner);
		add_part(&mappings, whole, (uint64_t)owner + 1, UINT32_MAX);
	}
	return mappings;
}

/* Files whose group has no id could not be written, and new ones must not get the host's root group. */
static oci_id_mappings group_as_root(const struct private_ids *ids, uint32_t group)
{
	oci_id_mappings mappings = owner_as_root(ids, group ?: NOBODY);

	if (group == 0)
		LIST_APPEND(mappings,
			    (struct oci_id_mapping){ .host_id = id_on_host(ids, NOBODY), .size = 1 });
	return mappings;
}

static int mapping_for(struct owner_mappings *mappings, uint32_t uid, uint32_t gid, int *fd,
		       struct error *err)
{
	FOR_EACH (mapping, mappings->made)
		if (mapping->uid == uid && mapping->gid == gid) {
			*fd = mapping->fd;
			return 0;
		}
	TRY(user_namespace_make(owner_as_root(&mappings->ids, uid), group_as_root(&mappings->ids, gid), fd,
				err));
	LIST_APPEND(mappings->made, (struct owner_mapping){ .uid = uid, .gid = gid, .fd = *fd });
	return 0;
}

static int inspect_owner(const struct inspection *inspection, struct owner_mappings *mappings,
			 struct source_facts *source, struct error *err)
{
	int mapping = -1;

	/* An ordinary user who explains a config for root cannot try, and is told of the likely outcome. */
	if (host_rootless()) {
		source->can_map_owner = inspection->explain_only && geteuid() != 0;
		return 0;
	}
	/* It will be found through the new root, and a mount cannot be mapped twice. */
	if (mappings->ids.first && source->is_in_rootfs)
		return 0;
	TRY(mapping_for(mappings, source->uid, source->gid, &mapping, err));

	_cleanup_close_ int directory = open(source->file.path, O_PATH | O_CLOEXEC);
	_cleanup_close_ int trial = directory < 0 ? -1 : sys_open_tree(directory, OPEN_TREE_CLONE);
	struct mount_attr map = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (uint64_t)mapping };

	if (trial < 0)
		return fail_errno(err, "cannot examine the volume %s", source->file.path);
	source->can_map_owner = sys_mount_setattr(trial, 0, map) == 0;
	source->owner_mapping = mapping;
	return 0;
}

int inspect_owners(const struct inspection *inspection, const struct facts *facts,
		   struct source_facts *sources, struct error *err)
{
	const struct oci_config *config = inspection->config;
	struct owner_mappings mappings = { 0 };

	if (config_namespace(config, NAMESPACE_USER))
		return 0;
	if (facts->users.ids.first && !users_obstacle(inspection->profile, config, facts))
		mappings.ids = facts->users.ids;
	for (size_t i = 0; i < config->mounts.count; i++)
		if (source_wants_owner_mapped(inspection->profile, config, &config->mounts.items[i],
					      &sources[i]))
			TRY(inspect_owner(inspection, &mappings, &sources[i], err));
	return 0;
}

int inspect_service_owners(const struct inspection *inspection, struct source_facts *sources,
			   struct error *err)
{
	_cleanup_(root_close) struct root image = ROOT_INIT;

	for (struct source_facts *source = sources; source < sources + inspection->config->mounts.count;
	     source++) {
		struct passwd_entry account;

		if (!source->is_directory || source->uid == 0 || source->uid >= FIRST_PERSON)
			continue;
		if (image.fd < 0)
			TRY(root_open(inspection->rootfs, &image, err));
		TRY(passwd_lookup(&image, source->uid, &account, err));
		source->owner_is_service = account.name;
	}
	return 0;
}
