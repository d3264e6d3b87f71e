/*
 * Carries out a chmod that asks for the setuid bit, without that bit. A filter can only deny the call or skip
 * it, and skipping would leave each setuid program that dpkg unpacks with mode 0.
 *
 * A child takes on the caller's root, ids and capabilities before it looks at the path, so the kernel grants
 * it only what it would grant the caller. The path is read once, so changing it meanwhile gains nothing.
 */
#include "monitor/monitor.h"

#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/seccomp/filter.h"
#include "sys/id_maps.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

/* The clocks do not wait for a call: on an overlay it copies the file, however large. */
#define MOST_AT_ONCE 64
#define ABSENT (-1)

/* Where each call has its arguments. */
static const struct chmod_call {
	const char *name;
	int descriptor, path, mode, flags;
} chmod_calls[] = {
	{ .name = "chmod", .descriptor = ABSENT, .path = 0, .mode = 1, .flags = ABSENT },
	{ .name = "fchmod", .descriptor = 0, .path = ABSENT, .mode = 1, .flags = ABSENT },
	{ .name = "fchmodat", .descriptor = 0, .path = 1, .mode = 2, .flags = ABSENT },
	{ .name = "fchmodat2", .descriptor = 0, .path = 1, .mode = 2, .flags = 3 },
};

struct chmod_request {
	const char *task;    /* its directory in /proc */
	int descriptor;      /* the caller's, or AT_FDCWD */
	char path[PATH_MAX]; /* empty for the descriptor itself */
	mode_t mode;
	unsigned flags;
};

static struct pending_chmod {
	struct task child; /* its pid is 0 in a free slot */
	int listener;
	uint64_t id;
} pending[MOST_AT_ONCE];

static const struct chmod_call *find_call(const struct seccomp_notif *call)
{
	const char *name = denial_describe(&call->data).name;

	FOR_EACH_IN_ARRAY (known, chmod_calls)
		if (text_equal(known->name, name))
			return known;
	return NULL;
}

bool chmod_is_asked(const struct seccomp_notif *call)
{
	return find_call(call);
}

uint64_t chmod_capabilities(void)
{
	return CAP_TO_MASK(CAP_SYS_PTRACE) | CAP_TO_MASK(CAP_SYS_CHROOT) | CAP_TO_MASK(CAP_SETUID) |
	       CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH) |
	       CAP_TO_MASK(CAP_FOWNER) | CAP_TO_MASK(CAP_FSETID);
}

/* The caller's ids and capabilities mean what they say only in its own user namespace. */
static int join_user_namespace(const char *task)
{
	_cleanup_close_ int theirs = procfs_follow(text_format("%s/ns", task), "user", O_RDONLY),
			    ours = procfs_follow("self/ns", "user", O_PATH);

	TRY(theirs);
	TRY(ours);
	if (fd_same_file(theirs, ours))
		return 0;

	/* We lack CAP_SYS_ADMIN, but whoever owns the outermost namespace may enter any below it. */
	_cleanup_close_ int outermost = user_namespace_outermost(theirs);
	uid_t owner;

	TRY(outermost);
	if (ioctl(outermost, NS_GET_OWNER_UID, &owner) < 0 || seteuid(owner) < 0 ||
	    setns(theirs, CLONE_NEWUSER) < 0)
		return negative_errno();
	return 0;
}

static int read_path(uint64_t address, struct chmod_request *request)
{
	_cleanup_close_ int memory = procfs_open(text_format("%s/mem", request->task), O_RDONLY);

	TRY(memory);

	ssize_t count = pread(memory, request->path, sizeof(request->path), (off_t)address);
	uint64_t number;

	if (count <= 0 || !memchr(request->path, '\0', (size_t)count))
		return count == sizeof(request->path) ? -ENAMETOOLONG : -EFAULT;
	if (!request->path[0] && !(request->flags & AT_EMPTY_PATH))
		return -ENOENT;
	/* glibc's way to a descriptor that was opened with O_PATH. To us, "self" would be another process. */
	if (!request->flags && parse_uint(text_after(request->path, "/proc/self/fd/"), INT_MAX, &number)) {
		request->descriptor = (int)number;
		request->path[0] = '\0';
	}
	return 0;
}

static int read_request(const struct seccomp_notif *call, struct chmod_request *request)
{
	const struct chmod_call *layout = find_call(call);
	const __u64 *arguments = call->data.args;

	request->descriptor = layout->descriptor == ABSENT ? AT_FDCWD : (int)arguments[layout->descriptor];
	request->mode = (mode_t)arguments[layout->mode] & ALLPERMS & ~(mode_t)S_ISUID;
	request->flags = layout->flags == ABSENT ? 0 : (unsigned)arguments[layout->flags];
	if (request->flags & ~(unsigned)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (layout->path == ABSENT)
		return request->descriptor < 0 ? -EBADF : 0;
	return read_path(arguments[layout->path], request);
}

/* What a relative path starts from. */
static int open_start(const struct chmod_request *request)
{
	if (request->descriptor == AT_FDCWD || request->path[0] == '/')
		return procfs_follow(request->task, "cwd", O_PATH);

	int fd = procfs_follow(text_format("%s/fd", request->task), text_format("%d", request->descriptor),
			       O_PATH);

	return fd == -ENOENT ? -EBADF : fd;
}

/* virtiofsd names a file by its number in an open /proc/self/fd. As in read_path, that is taken for the
 * caller's. */
static void follow_fd_directory(struct chmod_request *request)
{
	_cleanup_close_ int start = open_start(request);
	struct statfs filesystem;
	uint64_t number;

	if (request->descriptor != AT_FDCWD && !request->flags &&
	    parse_uint(request->path, INT_MAX, &number) && fstatfs(start, &filesystem) == 0 &&
	    filesystem.f_type == PROC_SUPER_MAGIC) {
		request->descriptor = (int)number;
		request->path[0] = '\0';
	}
}

/* The kernel escapes a newline in the process's name, so no line of `status` can be forged. */
static oci_strings status_field(const char *status, const char *name)
{
	const char *line = strstr(status, text_format("\n%s:", name));
	const char *value = line ? line + strlen(name) + 2 : "";

	return strings_split(text_copy_part(value, strcspn(value, "\n")), " \t");
}

static int take_groups(const char *status)
{
	oci_strings texts = status_field(status, "Groups");
	oci_ids groups = { 0 };
	char *own;

	TRY(procfs_read("self/status", &own));
	/* Some user namespaces forbid setgroups. In those, the caller has the groups that we have. */
	if (text_equal(strings_join(texts, " "), strings_join(status_field(own, "Groups"), " ")))
		return 0;
	FOR_EACH (text, texts) {
		uint64_t group;

		if (!parse_uint(*text, UINT32_MAX, &group))
			return -EPERM;
		LIST_APPEND(groups, (uint32_t)group);
	}
	return setgroups(groups.count, groups.items) < 0 ? negative_errno() : 0;
}

static int take_credentials(const char *status)
{
	/* Of the four ids, the last is the one that counts for files. */
	oci_strings uids = status_field(status, "Uid"), gids = status_field(status, "Gid"),
		    effective = status_field(status, "CapEff");
	uint64_t uid, gid, permitted;

	if (uids.count != 4 || gids.count != 4 || effective.count != 1 ||
	    !parse_uint(uids.items[3], UINT32_MAX, &uid) || !parse_uint(gids.items[3], UINT32_MAX, &gid))
		return -EPERM;
	TRY(take_groups(status));
	setfsgid((gid_t)gid);
	setfsuid((uid_t)uid);
	/* Neither call reports a failure, but each returns the id that was in force. */
	if ((gid_t)setfsgid((gid_t)-1) != gid || (uid_t)setfsuid((uid_t)-1) != uid)
		return -EPERM;
	TRY(capabilities_permitted(&permitted));
	permitted &= strtoull(effective.items[0], NULL, 16);
	return capabilities_set(permitted, permitted, 0);
}

static int change_mode(int start, const struct chmod_request *request)
{
	int flags = O_PATH | O_CLOEXEC | (request->flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
	_cleanup_close_ int file = request->path[0]
					   ? sys_openat2(start, request->path, flags, RESOLVE_NO_MAGICLINKS)
					   : dup(start);
	struct statfs filesystem;
	struct stat status;

	if (file < 0 || fstat(file, &status) < 0 || fstatfs(file, &filesystem) < 0)
		return negative_errno();
	if (S_ISLNK(status.st_mode))
		return -EOPNOTSUPP;
	/* We are not under the caller's security module, which keeps it from the kernel's files. */
	if ((!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) || filesystem.f_type == PROC_SUPER_MAGIC ||
	    filesystem.f_type == SYSFS_MAGIC)
		return -EPERM;
	TRY(procfs_enter_fd_directory());
	return chmod(text_format("%d", file), request->mode) < 0 ? negative_errno() : 0;
}

static int act_as_caller(int listener, const struct seccomp_notif *call)
{
	struct chmod_request request = { .task = text_format("%u", call->pid) };
	uint64_t permitted;
	char *status;

	TRY(capabilities_permitted(&permitted));
	TRY(capabilities_set(permitted, permitted, 0));
	TRY(join_user_namespace(request.task));
	/* That gave us every capability. An ordinary user had none, and needs them. */
	if (permitted)
		TRY(capabilities_set(permitted, permitted, 0));
	TRY(read_request(call, &request));
	follow_fd_directory(&request);
	TRY(procfs_read(text_format("%s/status", request.task), &status));

	_cleanup_close_ int root = procfs_follow(request.task, "root", O_PATH), start = open_start(&request);

	TRY(root);
	TRY(start);
	/* If the caller still waits, the pid was its own throughout. */
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0 || fchdir(root) < 0 ||
	    chroot(".") < 0)
		return negative_errno();
	TRY(take_credentials(status));
	return change_mode(start, &request);
}

int chmod_start(int listener, const struct seccomp_notif *call)
{
	size_t index = 0;
	struct error ignored;

	while (index < MOST_AT_ONCE && pending[index].child.pid)
		index++;
	if (index == MOST_AT_ONCE)
		return -EAGAIN;

	_cleanup_(task_end) struct task child = TASK_INIT;
	/* The original is closed if the caller is killed meanwhile. */
	_cleanup_close_ int copy = fcntl(listener, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return negative_errno();
	TRY(task_clone(0, -1, &child, &ignored));
	if (child.pid == 0) {
		int result = fds_close_except(0, &listener, 1);

		/* Its descriptor was among those. */
		procfs_forget();
		_exit(-(result ?: act_as_caller(listener, call)));
	}
	TRY(loop_add(child.pidfd, EPOLLIN, (struct watch){ .kind = SOURCE_CHMOD, .index = (uint16_t)index }));
	pending[index] = (struct pending_chmod){ .child = child, .listener = fd_take(&copy), .id = call->id };
	child = TASK_INIT;
	return 0;
}

void chmod_finish(size_t index)
{
	struct pending_chmod *call = &pending[index];
	int status = task_wait(call->child.pid);

	if (status == 0)
		account_warning(
			"setuid-dropped",
			"a chmod asked for the setuid bit, and the file got its mode without that bit");
	account_answer(call->listener, call->id, status >= 0 && status < 128 ? -status : -EIO);
	monitor_forget(&call->child.pidfd);
	fd_close(&call->listener);
	call->child.pid = 0;
}
