#include "linux/namespaces/private_users.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "sys/task.h"

int private_users_own_new_files(const struct private_ids *ids, struct error *err)
{
	uint64_t permitted;

	setfsgid(ids->first);
	setfsuid(ids->first);
	/* Neither call reports a failure, but each returns the id that was in force. */
	if ((gid_t)setfsgid((gid_t)-1) != ids->first || (uid_t)setfsuid((uid_t)-1) != ids->first)
		return fail(err, EPERM, "cannot make files as the container's root");
	/* The change drops the capabilities over files, and resets the dumpable flag. */
	if (capabilities_permitted(&permitted) < 0 || capabilities_set(permitted, permitted, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail_errno(err, "cannot keep the runtime's privilege");
	return 0;
}
