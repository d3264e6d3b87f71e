/*
 * Sets the process's ids and capabilities. The order matters: each step gives up a privilege that an earlier
 * one needs.
 */
#include "linux/process/process_steps.h"

#include <grp.h>
#include <sched.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/procfs.h"
#include "sys/task.h"

#define BIT(number) (UINT64_C(1) << (number))
#define ADMIN BIT(CAP_SYS_ADMIN)

static int set_capabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable, struct error *err)
{
	int result = capabilities_set(effective, permitted, inheritable);

	return result < 0 ? fail_code(err, result, "cannot apply process.capabilities") : 0;
}

int groups_apply(const struct process *process, struct error *err)
{
	const struct oci_user *user = &process->plan->spec->user;
	char *policy;

	/* A hardened profile refuses the request, but the saved config of an earlier release may hold it. */
	if (process->plan->keeps_groups && !process->hardened)
		return 0;

	oci_ids groups = { 0 };

	FOR_EACH (gid, user->additional_gids)
		LIST_APPEND(groups, id_on_host(&process->ids, *gid));
	if (setgroups(groups.count, groups.items) == 0)
		return 0;

	int code = errno;

	/* The kernel forbids setgroups in a user namespace whose /proc/self/setgroups says "deny". */
	if (code == EPERM && procfs_read("self/setgroups", &policy) == 0 && text_after(policy, "deny"))
		return 0;
	return fail_code(err, code, "cannot apply process.user.additionalGids");
}

static int limit_bounding_set(uint64_t wanted, struct error *err)
{
	for (int number = 0; number < 64; number++) {
		if ((wanted & BIT(number)) || prctl(PR_CAPBSET_DROP, number, 0, 0, 0) == 0)
			continue;
		/*
		 * EINVAL means that the number is past this kernel's last capability. Every supported kernel
		 * has CAP_CHECKPOINT_RESTORE, so it is an error up to that one.
		 */
		if (errno == EINVAL && number > CAP_CHECKPOINT_RESTORE)
			break;
		return fail_errno(err, "cannot limit the bounding set");
	}
	return 0;
}

static int set_ambient(uint64_t wanted, struct error *err)
{
	if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) < 0)
		return fail_errno(err, "cannot clear the ambient set");
	for (int number = 0; number < 64; number++)
		if ((wanted & BIT(number)) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0) < 0)
			return fail_errno(err, "cannot raise ambient capability %d", number);
	return 0;
}

static int check_ids(const struct oci_user *user, struct error *err)
{
	uid_t uids[3];
	gid_t gids[3];

	if (getresuid(&uids[0], &uids[1], &uids[2]) < 0 || getresgid(&gids[0], &gids[1], &gids[2]) < 0)
		return fail_errno(err, "cannot read the ids back");
	for (size_t i = 0; i < ARRAY_SIZE(uids); i++)
		if (uids[i] != user->uid || gids[i] != user->gid)
			return fail(err, EPERM, "the process did not become %u:%u", user->uid, user->gid);
	return 0;
}

static int enter_private_users(const struct process *process, struct error *err)
{
	if (process->ids.first &&
	    (setns(process->user_namespace, CLONE_NEWUSER) < 0 || close(process->user_namespace) < 0))
		return fail_errno(err, "cannot enter the user namespace");
	return 0;
}

int process_become_root(const struct process *process, struct error *err)
{
	/* Where that is forbidden, the groups are the caller's own. */
	if (setgroups(0, NULL) < 0 && errno != EPERM)
		return fail_errno(err, "cannot drop the groups");
	TRY(enter_private_users(process, err));
	if (process->ids.first && (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0))
		return fail_errno(err, "cannot become root in the user namespace");
	return 0;
}

int credentials_apply(const struct process *process, struct error *err)
{
	const struct capability_sets *sets = &process->plan->capabilities;
	const struct oci_user *user = &process->plan->spec->user;

	/* Entering it gives a full bounding set, so it comes first. */
	TRY(enter_private_users(process, err));
	TRY(limit_bounding_set(sets->bounding, err));
	if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setresgid(user->gid, user->gid, user->gid) < 0 ||
	    setresuid(user->uid, user->uid, user->uid) < 0 || prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0) < 0)
		return fail_errno(err, "cannot become the user %u:%u", user->uid, user->gid);
	/* Changing ids resets the dumpable flag to the host's fs.suid_dumpable. */
	if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return fail_errno(err, "cannot stay non-dumpable");
	TRY(check_ids(user, err));
	TRY(set_capabilities(sets->effective, sets->permitted | (process->keeps_admin ? ADMIN : 0),
			     sets->inheritable, err));
	/* Changing uid clears the ambient set, so raise it afterwards. */
	return set_ambient(sets->ambient, err);
}

int process_drop_capabilities(struct error *err)
{
	TRY(limit_bounding_set(0, err));
	return set_capabilities(0, 0, 0, err);
}

int process_raise_admin(const struct process *process, struct error *err)
{
	const struct capability_sets *sets = &process->plan->capabilities;

	if (!process->keeps_admin)
		return 0;
	return set_capabilities(sets->effective | ADMIN, sets->permitted | ADMIN, sets->inheritable, err);
}

int process_drop_admin(const struct process *process, struct error *err)
{
	const struct capability_sets *sets = &process->plan->capabilities;
	uint64_t permitted;

	if (process->keeps_admin)
		TRY(set_capabilities(sets->effective, sets->permitted, sets->inheritable, err));
	if (capabilities_permitted(&permitted) < 0)
		return fail_errno(err, "cannot read the capabilities back");
	if (permitted & ~sets->permitted)
		return fail(err, EPERM, "the process kept capabilities that it should have lost");
	return 0;
}
