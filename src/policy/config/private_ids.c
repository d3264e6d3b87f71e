#include "policy/config/private_ids.h"

#include "base/list.h"
#include "base/text.h"

#define NOBODY 65534

/* From the start of the range; ID_RANGE_SIZE if it is not mapped. */
static uint32_t offset_of(const struct private_ids *ids, uint32_t id)
{
	if (id < LOW_ID_COUNT)
		return id;
	FOR_EACH (high, ids->high)
		if (*high == id)
			return LOW_ID_COUNT + (uint32_t)(high - ids->high.items);
	return ID_RANGE_SIZE;
}

bool private_ids_have(const struct private_ids *ids, uint32_t id)
{
	return offset_of(ids, id) < ID_RANGE_SIZE;
}

void private_ids_add(struct private_ids *ids, uint32_t id)
{
	if (id != UINT32_MAX && !private_ids_have(ids, id) && ids->high.count < MOST_HIGH_IDS)
		LIST_APPEND(ids->high, id);
}

static oci_ids ids_of(const struct oci_user *user)
{
	oci_ids all = { 0 };

	LIST_APPEND(all, user->uid);
	LIST_APPEND(all, user->gid);
	FOR_EACH (gid, user->additional_gids)
		LIST_APPEND(all, *gid);
	return all;
}

void private_ids_add_user(struct private_ids *ids, const struct oci_user *user)
{
	oci_ids all = ids_of(user);

	FOR_EACH (id, all)
		private_ids_add(ids, *id);
}

bool private_ids_lack(const struct private_ids *ids, const struct oci_user *user, uint32_t *id)
{
	oci_ids all = ids_of(user);

	FOR_EACH (each, all)
		if (!private_ids_have(ids, *each)) {
			*id = *each;
			return true;
		}
	return false;
}

uint32_t id_on_host(const struct private_ids *ids, uint32_t id)
{
	return ids->first ? ids->first + offset_of(ids, private_ids_have(ids, id) ? id : NOBODY) : id;
}

oci_id_mappings private_ids_mappings(const struct private_ids *ids)
{
	oci_id_mappings mappings = { 0 };

	LIST_APPEND(mappings, (struct oci_id_mapping){ .host_id = ids->first,
						       .size = ids->first ? LOW_ID_COUNT : UINT32_MAX });
	FOR_EACH (high, ids->high)
		LIST_APPEND(mappings, (struct oci_id_mapping){ .container_id = *high,
							       .host_id = id_on_host(ids, *high),
							       .size = 1 });
	return mappings;
}

bool mount_parameter_id(const char *parameter, uint32_t *id)
{
	uint64_t number;

	if (!parse_uint(text_after(parameter, "uid=") ?: text_after(parameter, "gid="), UINT32_MAX, &number))
		return false;
	*id = (uint32_t)number;
	return true;
}
