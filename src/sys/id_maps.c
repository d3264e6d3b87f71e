#include "sys/id_maps.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/procfs.h"
#include "sys/task.h"

static const char *map_text(oci_id_mappings mappings)
{
	struct builder text = { 0 };

	FOR_EACH (mapping, mappings)
		builder_format(&text, "%u %u %u\n", mapping->container_id, mapping->host_id, mapping->size);
	return builder_text(&text);
}

/* newuidmap and newgidmap are setuid, and grant what /etc/subuid and /etc/subgid list. */
static int run_newidmap(const char *kind, pid_t pid, const char *map, struct error *err)
{
	const char *program = text_format("new%smap", kind);
	oci_strings arguments = strings_split(text_format("%s %d %s", program, pid, map), " \n");
	posix_spawn_file_actions_t actions;
	pid_t child;

	int code = posix_spawn_file_actions_init(&actions);

	if (code == 0) {
		code = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0)
			       ?: posix_spawnp(&child, program, &actions, NULL, strings_to_vector(arguments),
					       environ);
		posix_spawn_file_actions_destroy(&actions);
	}
	if (code == ENOENT)
		return fail(err, EPERM, "mapping more than your own %s needs %s: install the uidmap package",
			    kind, program);
	if (code != 0)
		return fail_code(err, code, "cannot run %s", program);
	if (task_wait(child) != 0)
		return fail(err, EPERM,
			    "%s refused linux.%sMappings: check that /etc/sub%s grants you those ids",
			    program, kind, kind);
	return 0;
}

static int write_map(const char *kind, pid_t pid, oci_id_mappings mappings, struct error *err)
{
	const char *map = map_text(mappings);
	int result = procfs_write(text_format("%d/%s_map", pid, kind), map);

	if (result == -EPERM && geteuid() != 0)
		return run_newidmap(kind, pid, map, err);
	return result < 0 ? fail_code(err, result, "cannot apply linux.%sMappings", kind) : 0;
}

int id_maps_write(pid_t pid, oci_id_mappings uids, oci_id_mappings gids, struct error *err)
{
	/* The kernel lets a user map their own group only if the namespace can never drop groups. */
	if (geteuid() != 0 && gids.count == 1 && gids.items[0].size == 1 &&
	    gids.items[0].host_id == getegid()) {
		int result = procfs_write(text_format("%d/setgroups", pid), "deny");

		if (result < 0)
			return fail_code(err, result, "cannot deny setgroups in the user namespace");
	}
	TRY(write_map("uid", pid, uids, err));
	return write_map("gid", pid, gids, err);
}

/* Returns an errno. */
static int make_and_exit(void *owner)
{
	/* Each of these would otherwise cap the whole namespace, whatever limits its processes are given. */
	static const int shared_limits[] = { RLIMIT_MEMLOCK, RLIMIT_MSGQUEUE, RLIMIT_SIGPENDING };
	uint64_t permitted;

	FOR_EACH_IN_ARRAY (resource, shared_limits)
		setrlimit(*resource,
			  &(struct rlimit){ .rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY });
	/* The change of uid lowers the capabilities, and some distributions ask for one. */
	if (syscall(SYS_setresuid, -1, *(const uid_t *)owner, -1) < 0 ||
	    capabilities_permitted(&permitted) < 0 || capabilities_set(permitted, permitted, 0) < 0 ||
	    unshare(CLONE_NEWUSER) < 0)
		return errno;
	return 0;
}

static int map_holder(const struct task *holder, oci_id_mappings uids, oci_id_mappings gids, int *fd,
		      struct error *err)
{
	TRY(id_maps_write(holder->pid, uids, gids, err));

	int namespace = procfs_follow(text_format("%d/ns", holder->pid), "user", O_RDONLY);

	if (namespace < 0)
		return fail_code(err, namespace, "cannot open the user namespace for an id-mapped mount");
	*fd = namespace;
	return 0;
}

int user_namespace_make(oci_id_mappings uids, oci_id_mappings gids, int *fd, struct error *err)
{
	_cleanup_(task_end) struct task holder = TASK_INIT;
	pid_t parent = getpid();

	TRY(task_clone(CLONE_NEWUSER, -1, &holder, err));
	if (holder.pid == 0) {
		if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
			pause();
		_exit(0);
	}
	return map_holder(&holder, uids, gids, fd, err);
}

/* A zombie keeps its user namespace, and costs no copy of our memory. But its files are the real root's. */
int user_namespace_make_as_root(oci_id_mappings mappings, uid_t owner, int *fd, struct error *err)
{
	_cleanup_(task_reap) struct task holder = TASK_INIT;
	siginfo_t end = { 0 };

	TRY(task_spawn(make_and_exit, &owner, &holder, err));
	if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)holder.pid, &end, WEXITED | WNOWAIT)) < 0)
		return fail_errno(err, "cannot wait for a user namespace");
	if (end.si_status != 0)
		return fail_code(err, end.si_code == CLD_EXITED ? end.si_status : ECHILD,
				 "cannot make a user namespace (see `agentbox doctor`)");
	return map_holder(&holder, mappings, mappings, fd, err);
}

int user_namespace_outermost(int inner)
{
	_cleanup_close_ int own = procfs_follow("self/ns", "user", O_PATH), namespace = -1;

	TRY(own);
	namespace = fcntl(inner, F_DUPFD_CLOEXEC, 3);
	while (namespace >= 0) {
		_cleanup_close_ int parent = ioctl(namespace, NS_GET_PARENT);
		struct file_id above, ours;

		if (parent < 0 || fd_identify(parent, &above) < 0 || fd_identify(own, &ours) < 0)
			break;
		if (file_id_equal(above, ours))
			return fd_take(&namespace);
		fd_close(&namespace);
		namespace = fd_take(&parent);
	}
	return negative_errno();
}
