/*
 * An engine needs capabilities to build its own sandbox and to act for any user. So it gets a user namespace
 * below the container's, which also locks the container's mounts together, masks and all.
 */
#include "linux/walls/engine_root.h"

#include <sched.h>
#include <sys/prctl.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/config/namespace_types.h"
#include "sys/file.h"
#include "sys/id_maps.h"
#include "sys/procfs.h"

/* Each id that the caller's namespace has, mapped to itself. */
static oci_id_mappings same_ids(const char *kind)
{
	oci_id_mappings same = { 0 };
	char *text = "";

	(void)!procfs_read(text_format("self/%s_map", kind), &text);

	oci_strings numbers = strings_split(text, " \n");

	for (size_t i = 0; i + 2 < numbers.count; i += 3) {
		uint64_t first, size;

		if (parse_uint(numbers.items[i], UINT32_MAX, &first) &&
		    parse_uint(numbers.items[i + 2], UINT32_MAX, &size))
			LIST_APPEND(same, (struct oci_id_mapping){ .container_id = (uint32_t)first,
								   .host_id = (uint32_t)first,
								   .size = (uint32_t)size });
	}
	return same;
}

bool engine_has_id(uint32_t id)
{
	oci_id_mappings uids = same_ids("uid"), gids = same_ids("gid");
	uint32_t outside;

	return uids.count > 0 && gids.count > 0 && id_outside(uids, id, &outside) &&
	       id_outside(gids, id, &outside);
}

static int enter_user_namespace(struct error *err)
{
	struct oci_id_mapping uid = { .host_id = geteuid(), .size = 1 },
			      gid = { .host_id = getegid(), .size = 1 };
	bool has_root = engine_has_id(0);
	oci_id_mappings uids = has_root ? same_ids("uid") : (oci_id_mappings){ .items = &uid, .count = 1 },
			gids = has_root ? same_ids("gid") : (oci_id_mappings){ .items = &gid, .count = 1 };
	_cleanup_close_ int users = -1;

	/* Only the maps of a dumpable process can be written. Nothing of the workload's is on this kernel. */
	if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot change the dumpable flag");
	TRY(user_namespace_make(uids, gids, &users, err));
	if (setns(users, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0)
		return fail_errno(err, "cannot enter its user namespace");
	return 0;
}

int engine_users_enter(const struct process *process, struct error *err)
{
	TRY(process_become_root(process, err));
	return enter_user_namespace(err);
}
