/* A container's directory: its files and its lock. */
#include "runtime/state/state.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/document.h"
#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "policy/profile/profile.h"

/* The draft names what `create` is about to make. It is never rewritten, so it outlives a damaged state. */
#define DRAFT_FILE "draft.json"
#define STATE_FILE "state.json"
#define POLICY_FILE "policy.json"
#define FORMAT_1_CONFIG_FILE "config.json"
/* First in the order of names, and so the last to be removed. */
#define ACTIVE_LOCK "active.lock"
#define CLAIM_ATTEMPTS 100
/* A link to the text "PID START-TIME". It finds init if the state is damaged and there is no cgroup. */
#define INIT_LINK "init"

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."

static bool is_id(const char *id)
{
	size_t length = strspn(id, ID_CHARACTERS);

	return length > 0 && length <= NAME_MAX && id[length] == '\0' && !text_equal(id, ".") &&
	       !text_equal(id, "..");
}

int container_check_id(const char *id, struct error *err)
{
	if (!is_id(id))
		return fail(err, EINVAL, "invalid container ID format: use up to %d letters, digits and _+-.",
			    NAME_MAX);
	return 0;
}

static const char *directory_of(const struct container *container)
{
	return text_format("%s/%s", container->state_root, container->state.id);
}

static int unknown_container(struct error *err)
{
	return fail(err, ENOENT, "container does not exist");
}

static int id_in_use(struct error *err)
{
	return fail(err, EEXIST, "container with given ID already exists");
}

int container_check_unused(const char *state_root, const char *id, struct error *err)
{
	return access(text_format("%s/%s", state_root, id), F_OK) == 0 ? id_in_use(err) : 0;
}

static int open_directory(const char *state_root, const char *id, struct container *container,
			  struct error *err)
{
	struct stat status;

	TRY(container_check_id(id, err));
	*container = (struct container){ .state_root = state_root, .active_lock = -1, .state.id = id };

	const char *path = directory_of(container);

	container->dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (container->dir < 0 && errno == ENOENT)
		return unknown_container(err);
	if (container->dir < 0 || fstat(container->dir, &status) < 0)
		return fail_errno(err, "cannot open %s", path);
	/* Whoever writes the state chooses what we kill, remove and run. */
	if (status.st_uid != geteuid())
		return fail(err, EPERM, "%s belongs to another user", path);
	return 0;
}

static int lock(struct container *container, int flags, struct error *err)
{
	struct stat held, named;

	if (TEMP_FAILURE_RETRY(flock(container->dir, LOCK_EX | flags)) < 0 ||
	    fstat(container->dir, &held) < 0)
		return fail_errno(err, "cannot lock %s", directory_of(container));
	container->locked = true;
	if (lstat(directory_of(container), &named) < 0)
		return errno == ENOENT ? unknown_container(err) : fail_errno(err, "cannot check the lock");
	return held.st_ino == named.st_ino ? 0 : unknown_container(err);
}

int container_lock(struct container *container, struct error *err)
{
	return lock(container, 0, err);
}

static int load_file(struct container *container, const char *name, struct error *err)
{
	struct state state = { 0 };
	struct json *root;

	if (file_load_json(container->dir, name, 0, &root, err) < 0 ||
	    state_decode(name, root, &state, err) < 0)
		return fail_within(err, "%s", directory_of(container));
	state.id = container->state.id;
	container->state = state;
	return 0;
}

static int load(struct container *container, struct error *err)
{
	int result = load_file(container, STATE_FILE, err);

	if (result == -ENOENT)
		result = load_file(container, DRAFT_FILE, err);
	return result == -ENOENT ? unknown_container(err) : result;
}

static int try_claim(const char *state_root, const char *id, struct container *container, struct error *err)
{
	const char *path = text_format("%s/%s", state_root, id);

	TRY(container_check_id(id, err));

	/* The sticky bit keeps a cleaner of $XDG_RUNTIME_DIR away. */
	int result = directory_make_all(state_root, S_ISVTX | 0700);

	if (result < 0)
		return fail_code(err, result, "cannot make the state directory %s", state_root);
	if (mkdir(path, 0700) < 0)
		return errno == EEXIST ? id_in_use(err) : fail_errno(err, "cannot make %s", path);

	result = open_directory(state_root, id, container, err) ?: container_lock(container, err);
	/* Before we had the lock, a `delete` and a second `create` could have taken the name over. */
	if (result == 0 && faccessat(container->dir, DRAFT_FILE, F_OK, 0) == 0)
		return id_in_use(err);
	if (result < 0 && result != -ENOENT)
		rmdir(path);
	return result;
}

int container_claim(const char *state_root, const char *id, struct container *container, struct error *err)
{
	int result = -ENOENT;

	/* Until it is locked, the new directory looks like one that a killed `create` left, and may be
	 * removed. */
	for (int left = CLAIM_ATTEMPTS; left > 0 && result == -ENOENT; left--) {
		container_close(container);
		result = try_claim(state_root, id, container, err);
	}
	return result;
}

int container_open(const char *state_root, const char *id, enum container_access access,
		   struct container *container, struct error *err)
{
	TRY(open_directory(state_root, id, container, err));
	if (access == CONTAINER_LOCK)
		TRY(container_lock(container, err));
	return load(container, err);
}

int container_reopen(const char *state_root, const struct state *state, struct container *container,
		     struct error *err)
{
	TRY(open_directory(state_root, state->id, container, err));
	container->state = *state;
	return container_lock(container, err);
}

static bool means_damage(int result)
{
	return result == -EINVAL || result == -EFBIG || result == -EISDIR;
}

static int recall_init(struct container *container, struct error *err)
{
	const char *target;
	uint64_t pid;
	int result = link_read(container->dir, INIT_LINK, &target);

	if (result < 0)
		return result == -ENOENT
			       ? 0
			       : fail_code(err, result, "cannot read %s/" INIT_LINK, directory_of(container));

	oci_strings words = strings_split(target, " ");

	if (words.count == 2 && parse_uint(words.items[0], INT32_MAX, &pid) &&
	    parse_uint(words.items[1], UINT64_MAX, &container->state.start_time))
		container->state.pid = (uint32_t)pid;
	return 0;
}

int container_salvage(const char *state_root, const char *id, struct container *container, struct error *err)
{
	TRY(open_directory(state_root, id, container, err));
	TRY(container_lock(container, err));

	int result = load(container, err);

	if (means_damage(result)) {
		log_warning("%s", err->message);
		result = load_file(container, DRAFT_FILE, err);
		TRY(recall_init(container, err));
	}
	return result == -ENOENT || means_damage(result) ? 0 : result;
}

void container_unlock(struct container *container)
{
	if (container->locked)
		flock(container->dir, LOCK_UN);
	container->locked = false;
}

void container_close(struct container *container)
{
	fd_close(&container->dir);
	fd_close(&container->active_lock);
	container->locked = false;
}

bool container_is_busy(const struct container *container)
{
	if (container->locked)
		return false;

	/* flock belongs to an open file, so closing this new one drops the lock that it may get. */
	_cleanup_close_ int probe = openat(container->dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return probe < 0 || flock(probe, LOCK_SH | LOCK_NB) < 0;
}

static int save(const struct container *container, const char *name, const struct json *document,
		unsigned flags, struct error *err)
{
	const char *text = document_print(document, flags);
	size_t length = strlen(text);
	int result =
		length > JSON_MAX_BYTES ? -EFBIG : file_replace(container->dir, name, text, length, 0600);

	return result < 0 ? fail_code(err, result, "cannot write %s/%s", directory_of(container), name) : 0;
}

int container_save(const struct container *container, struct error *err)
{
	const struct state *state = &container->state;

	if (state->pid && state->cgroup.manager == CGROUP_DISABLED &&
	    symlinkat(text_format("%u %" PRIu64, state->pid, state->start_time), container->dir, INIT_LINK) <
		    0 &&
	    errno != EEXIST)
		return fail_errno(err, "cannot write %s/" INIT_LINK, directory_of(container));
	return save(container, state->pid ? STATE_FILE : DRAFT_FILE, document_encode(&state_schema, state), 0,
		    err);
}

int container_save_policy(const struct container *container, const struct policy *policy, struct error *err)
{
	/* A container stays in its format, which the programs that it was started with still read. */
	if (container->state.format == 1)
		return save(container, FORMAT_1_CONFIG_FILE,
			    document_encode(&oci_config_schema, &policy->config), 0, err);
	return save(container, POLICY_FILE, policy_to_json(policy), JSON_RAW_BYTES, err);
}

/* Gives the parts of the policy that matter once a container has been built. Format 1 kept no others. */
static int migrate_policy(const struct container *container, struct policy *policy, struct error *err)
{
	const struct state *state = &container->state;
	struct profile *profile = NEW(struct profile);

	TRY(profile_from_container(state->format_1.profile, profile, err));
	*policy = (struct policy){
		.profile = profile,
		.hardened = profile->hardened,
		.private_network = state->private_network != 0,
		.monitor = { .audit = state->format_1.audit, .reports = state->format_1.reports },
		.syscalls = profile_syscall_policy(profile),
	};
	TRY(changes_from_json(state->format_1.changes, &policy->changes, err));
	return file_load(container->dir, FORMAT_1_CONFIG_FILE, &oci_config_schema, &policy->config, err);
}

static int read_policy(const struct container *container, struct policy *policy, struct error *err)
{
	struct json *root;

	TRY(file_load_json(container->dir, POLICY_FILE, JSON_RAW_BYTES, &root, err));
	return policy_from_json(POLICY_FILE, root, policy, err);
}

int container_load_policy(const struct container *container, struct policy *policy, struct error *err)
{
	bool migrates = container->state.format == 1;

	if ((migrates ? migrate_policy : read_policy)(container, policy, err) < 0)
		return fail_within(err, "%s", directory_of(container));
	/* Any object decodes as a config, and an empty one would have `exec` join no namespace. */
	if (!policy->config.oci_version || !policy->config.root.set)
		return fail(err, EINVAL, "%s/%s is damaged", directory_of(container),
			    migrates ? FORMAT_1_CONFIG_FILE : POLICY_FILE);
	return 0;
}

int container_hold_active(struct container *container, struct error *err)
{
	container->active_lock = openat(container->dir, ACTIVE_LOCK, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
	if (container->active_lock < 0 || TEMP_FAILURE_RETRY(flock(container->active_lock, LOCK_EX)) < 0)
		return fail_errno(err, "cannot lock %s/" ACTIVE_LOCK, directory_of(container));
	return 0;
}

/* 1 if someone holds it, 0 if not, or a negative errno. */
static int is_active(const char *directory)
{
	_cleanup_close_ int fd =
		open(text_format("%s/" ACTIVE_LOCK, directory), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? negative_errno() : flock(fd, LOCK_SH | LOCK_NB) < 0;
}

bool container_is_abandoned(const char *state_root, const char *id)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	const char *directory = text_format("%s/%s", state_root, id);
	struct error ignored;

	/* `create` takes the active lock under the directory's, so only then is the answer certain. */
	if (is_active(directory) > 0 || open_directory(state_root, id, &container, &ignored) < 0 ||
	    lock(&container, LOCK_NB, &ignored) < 0)
		return false;

	int active = is_active(directory);

	if (active == -ENOENT)
		rmdir(directory); /* fails unless it is empty */
	return active == 0;
}

/* In reverse order, which leaves the draft until the state has gone. */
static int empty_directory(int dir)
{
	oci_strings names;

	TRY(directory_list(dir, ".", &names));
	while (names.count > 0) {
		const char *name = names.items[--names.count];

		if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
			continue;
		if (errno != EISDIR)
			return negative_errno();

		_cleanup_close_ int inner = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		TRY(inner < 0 ? negative_errno() : empty_directory(inner));
		if (unlinkat(dir, name, AT_REMOVEDIR) < 0)
			return negative_errno();
	}
	return 0;
}

int container_remove(const struct container *container, struct error *err)
{
	int result = empty_directory(container->dir);

	if (result == 0 && rmdir(directory_of(container)) < 0 && errno != ENOENT)
		result = negative_errno();
	return result < 0 ? fail_code(err, result, "cannot remove %s", directory_of(container)) : 0;
}

int container_list_ids(const char *state_root, oci_strings *ids, struct error *err)
{
	oci_strings names = { 0 }, found = { 0 };
	int result = directory_list(AT_FDCWD, state_root, &names);

	if (result < 0 && result != -ENOENT)
		return fail_code(err, result, "cannot list %s", state_root);
	FOR_EACH (name, names)
		if (is_id(*name))
			LIST_APPEND(found, *name);
	*ids = found;
	return 0;
}
