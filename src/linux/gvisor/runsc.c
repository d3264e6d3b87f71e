/*
 * runsc needs capabilities to build its own sandbox, so it gets a user namespace below the
 * container's, with the same ids. That also locks the container's mounts together, masks and all.
 */
#include "linux/gvisor/runsc.h"

#include <sched.h>
#include <sys/prctl.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/config/namespace_types.h"
#include "sys/file.h"
#include "sys/id_maps.h"
#include "sys/procfs.h"

#define NOBODY 65534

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

static bool has_id(uint32_t id)
{
	oci_id_mappings uids = same_ids("uid"), gids = same_ids("gid");
	uint32_t outside;

	return uids.count > 0 && gids.count > 0 && id_outside(uids, id, &outside) &&
	       id_outside(gids, id, &outside);
}

bool runsc_lacks_root(void)
{
	return !has_id(0);
}

static int enter_user_namespace(struct error *err)
{
	struct oci_id_mapping uid = { .host_id = geteuid(), .size = 1 },
			      gid = { .host_id = getegid(), .size = 1 };
	bool has_root = !runsc_lacks_root();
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

int runsc_prepare(const struct runsc *runsc, const struct process *process, oci_strings *args,
		  struct error *err)
{
	runsc_mounts mounts = { 0 };

	if (unshare(CLONE_NEWNS) < 0)
		return fail_errno(err, "cannot make a mount namespace");
	if (runsc_enter_root(runsc, &mounts, err) < 0)
		return fail_within(err, "its root");
	TRY(runsc_write_config(runsc, mounts, err));
	TRY(process_become_root(process, err));
	TRY(enter_user_namespace(err));
	/*
	 * Without directfs, gVisor's kernel opens no file of the host's itself. It runs as nobody, unless
	 * that user is not mapped. The engine may change the root, as `docker cp` does, so nothing of it is
	 * taken for unchanged.
	 */
	*args = strings_split(text_format("runsc --root=" RUNSC_BUNDLE
					  "/state --ignore-cgroups --overlay2=none --directfs=false "
					  "--file-access=shared --host-uds=%s --network=%s --rootless=%s "
					  "run --bundle=" RUNSC_BUNDLE " --pass-fd=%d:%d workload",
					  runsc->host_sockets ? "open" : "none",
					  runsc->host_network ? "host" : "none",
					  has_id(NOBODY) ? "false" : "true", runsc->link, HELPER_CHANNEL),
			      " ");
	return 0;
}
