#include "tools/box/running.h"

#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/unix.h"
#include "tools/sandbox/builder.h"
#include "tools/sandbox/sandbox.h"

#define CONTAINER_LINK BOX_RUN "/container"
#define BORROWED_MARK BOX_RUN "/borrowed"
/* For a monitor that is ending, or for the runtime of a killed command that is still building. */
#define SETTLE_TIMEOUT_MS 60000
#define SETTLE_PAUSE_NS 2000000
#define LOCK_TIMEOUT_MS 2000

static int not_running(struct error *err)
{
	return fail(err, ESRCH, "the box is not running");
}

const char *box_container_id(const struct box *box)
{
	return text_format("box-%s-%.8s", box->name, box->record.id);
}

int box_connect(const struct box *box, int *monitor, struct error *err)
{
	_cleanup_close_ int socket =
		socket_connect(box->dir, CONTAINER_LINK "/" MONITOR_SOCKET, SOCK_SEQPACKET);
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);

	if (socket == -ENOENT || socket == -ECONNREFUSED || socket == -EACCES || socket == -ENOTDIR)
		return not_running(err);
	if (socket < 0 || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
		return fail_code(err, socket < 0 ? socket : errno, "cannot reach the box's monitor");
	/* After a reboot, anyone could have made the state directory that the link names, if it is in /tmp.
	 */
	if (peer.uid != geteuid() || channel_post(socket, MONITOR_HELLO, MONITOR_VERSION, -1) < 0)
		return not_running(err);
	*monitor = fd_take(&socket);
	return 0;
}

int box_ask(int monitor, enum monitor_message type, int value, int fd, struct message *answer,
	    struct error *err)
{
	int result = channel_post(monitor, type, value, fd);

	if (result < 0 && !channel_was_closed(result))
		return fail_code(err, result, "cannot reach the box's monitor");
	TRY(channel_receive(monitor, answer, err));
	return answer->type == MESSAGE_CLOSED ? not_running(err) : 0;
}

/* Where the box was last started. Its state root need not be this caller's. */
static bool find_container(const struct box *box, const char **state_root, const char **id)
{
	struct stat status;
	const char *path;

	if (link_read(box->dir, CONTAINER_LINK, &path) < 0 || lstat(path, &status) < 0 ||
	    status.st_uid != geteuid())
		return false;
	*state_root = path_parent(path);
	*id = basename(path);
	return true;
}

int box_open_container(const struct box *box, struct container *container, struct error *err)
{
	const char *state_root, *id;
	int result = find_container(box, &state_root, &id)
			     ? container_open(state_root, id, CONTAINER_READ, container, err)
			     : -ENOENT;

	return result == -ENOENT ? not_running(err) : result;
}

static int delete_container(const struct box *box, struct error *err)
{
	const char *state_root, *id;

	return find_container(box, &state_root, &id) ? container_delete(state_root, id, true, err) : 0;
}

static void ask_to_stop(const struct box *box)
{
	_cleanup_close_ int monitor = -1;
	struct error ignored;

	if (box_connect(box, &monitor, &ignored) == 0)
		channel_post(monitor, MONITOR_STOP, 0, -1);
}

int box_lock_to_stop(const struct box *box, struct error *err)
{
	int64_t deadline = monotonic_ms() + LOCK_TIMEOUT_MS;

	while (flock(box->dir, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		if (monotonic_ms() > deadline) {
			ask_to_stop(box);
			deadline += LOCK_TIMEOUT_MS;
		}
		nanosleep(&(struct timespec){ .tv_nsec = SETTLE_PAUSE_NS }, NULL);
	}
	return box_lock(box, err);
}

static int stop_if_running(const struct box *box, struct error *err)
{
	ask_to_stop(box);
	return delete_container(box, err);
}

static int is_running(const struct box *box, struct error *err)
{
	_cleanup_close_ int monitor = -1;
	int result = box_connect(box, &monitor, err);

	return result == -ESRCH ? 0 : result ?: 1;
}

/* Takes the lock that a monitor holds. Between tries it calls `meanwhile`, and returns any result but 0. */
static int take_run_lock(const struct box *box, int (*meanwhile)(const struct box *, struct error *),
			 int *run, struct error *err)
{
	int64_t deadline = monotonic_ms() + SETTLE_TIMEOUT_MS;

	*run = openat(box->dir, BOX_RUN, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (*run < 0)
		return fail_errno(err, "cannot open %s/" BOX_RUN, box_path(box));
	for (bool first = true; flock(*run, LOCK_EX | LOCK_NB) < 0; first = false) {
		if (errno != EWOULDBLOCK)
			return fail_errno(err, "cannot lock %s/" BOX_RUN, box_path(box));
		if (monotonic_ms() > deadline)
			return fail(err, ETIMEDOUT, "the box's monitor neither answers nor ends");
		if (!first)
			nanosleep(&(struct timespec){ .tv_nsec = SETTLE_PAUSE_NS }, NULL);

		int result = meanwhile(box, err);

		if (result != 0)
			return result;
	}
	/* A monitor that was killed leaves its container behind, perhaps frozen. */
	return delete_container(box, err);
}

int box_stop(const struct box *box, struct error *err)
{
	_cleanup_close_ int run = -1;

	return faccessat(box->dir, BOX_RUN, F_OK, 0) < 0 && errno == ENOENT
		       ? 0
		       : take_run_lock(box, stop_if_running, &run, err);
}

/* A package may have gone, or a link in /etc may lead elsewhere, since the box was made. */
static void follow_system(const struct box_record *record, struct oci_config *config)
{
	__typeof__(config->mounts) kept = { 0 };

	FOR_EACH (mount, record->config.mounts) {
		struct oci_mount current = *mount;
		bool is_system = strings_contain(record->system_mounts, mount->destination);

		if (is_system)
			current.source = path_real(mount->destination);
		if (!is_system || current.source)
			LIST_APPEND(kept, current);
	}
	config->mounts = kept;
}

static struct sandbox_request describe(const struct box *box, const struct globals *globals)
{
	const struct box_record *record = &box->record;
	struct sandbox_request request = {
		.state_root = globals->state_root,
		.id = box_container_id(box),
		.cgroup_choice = record->cgroup_choice ?: globals->cgroup_choice,
		.config = record->config,
		.layout = { .root = record->root,
			    .box = { .directory = box_path(box), .layers = record->layers },
			    .idle_ms = record->idle_ms,
			    .secrets = record->secrets },
	};

	follow_system(record, &request.config);
	if (record->root.kind == ROOT_EMPTY)
		request.config.root.path = globals->state_root;
	return request;
}

static int build_container(const struct box *box, const struct globals *globals, int run, struct error *err)
{
	_cleanup_close_ int null = open("/dev/null", O_RDWR | O_CLOEXEC), terminal = -1, monitor_pidfd = -1;
	_cleanup_(build_close) struct build build = BUILD_INIT(globals->runtime, &box->profile);
	struct sandbox_request request = describe(box, globals);
	int fds[SANDBOX_FD_COUNT] = {
		[SANDBOX_FD_STDIN] = null, [SANDBOX_FD_STDOUT] = null,    [SANDBOX_FD_STDERR] = null,
		[SANDBOX_FD_OWNER] = -1,   [SANDBOX_FD_OWNER_PIDFD] = -1, [SANDBOX_FD_BOX] = run,
	};

	if (null < 0 || (unlinkat(box->dir, CONTAINER_LINK, 0) < 0 && errno != ENOENT) ||
	    symlinkat(text_format("%s/%s", request.state_root, request.id), box->dir, CONTAINER_LINK) < 0)
		return fail_errno(err, "cannot write to %s", box_path(box));
	TRY(build_start(&build, err));
	TRY(build_order(&build, &request, fds, err));

	int result = build_await(&build, &terminal, &monitor_pidfd, err);
	struct error ignored;

	task_reap(&build.task);
	if (result < 0)
		(void)!delete_container(box, &ignored);
	return result;
}

int box_start(const struct box *box, const struct globals *globals, struct error *err)
{
	_cleanup_close_ int run = -1;
	int result = take_run_lock(box, is_running, &run, err);

	if (result != 0)
		return result < 0 ? result : 0;
	TRY(sandbox_check_ready(globals->state_root, &box->profile, err));
	return build_container(box, globals, run, err);
}

int box_reach(const struct box *box, const struct globals *globals, int *monitor, struct error *err)
{
	int result = box_connect(box, monitor, err);

	if (box->is_borrowed ||
	    (result == 0 ? faccessat(box->dir, BORROWED_MARK, F_OK, 0) < 0 : result != -ESRCH))
		return result;
	fd_close(monitor);
	TRY(box_lock(box, err));
	/* Only a borrower that was killed has left it. */
	unlinkat(box->dir, BORROWED_MARK, 0);
	result = box_start(box, globals, err) ?: box_connect(box, monitor, err);
	box_unlock(box);
	return result;
}

int box_borrow(struct box *box, const struct globals *globals, bool *started, struct error *err)
{
	int running = is_running(box, err);

	box->is_borrowed = true;
	if (running != 0)
		return running < 0 ? running : 0;
	if (mknodat(box->dir, BORROWED_MARK, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot write to %s", box_path(box));
	*started = true;
	return box_start(box, globals, err);
}

int box_give_back(const struct box *box, struct error *err)
{
	TRY(box_stop(box, err));
	unlinkat(box->dir, BORROWED_MARK, 0);
	return 0;
}

int box_hold(const struct box *box, int *hold, struct error *err)
{
	_cleanup_(message_close) struct message answer = MESSAGE_INIT;
	int result = box_connect(box, hold, err) ?: box_ask(*hold, MONITOR_HOLD, 0, -1, &answer, err);

	/* One that is only just stopping may still be writing. */
	return result == -ESRCH ? box_stop(box, err) : result;
}
