#include "tools/data.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "host/host.h"
#include "host/subordinate_ids.h"
#include "sys/id_maps.h"
#include "sys/tree.h"
#include "tools/sandbox/apparmor.h"

int data_open(struct data *data, struct error *err)
{
	static const char *const parts[] = { DATA_BOXES, DATA_SNAPSHOTS, DATA_ORIGINS, DATA_IMAGES,
					     DATA_STAGING };
	const char *path;
	struct stat status;

	TRY(host_data_directory(&path, err));

	int result = access(path, F_OK) == 0 ? 0 : directory_make_all(path, 0700);

	if (result < 0 || !(data->path = path_real(path)) ||
	    (data->dir = open(data->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
	    fstat(data->dir, &status) < 0)
		return fail_code(err, result ?: errno, "cannot use %s; set AGENTBOX_DATA to another place",
				 path);
	/* Whoever can write a box's record chooses what is mounted into it. */
	if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
		return fail(err, EPERM, "%s is not yours alone; set AGENTBOX_DATA to a directory that is",
			    path);
	if (faccessat(data->dir, DATA_STAGING, F_OK, 0) == 0)
		return 0;
	FOR_EACH_IN_ARRAY (part, parts)
		if (mkdirat(data->dir, *part, 0700) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot make %s/%s", path, *part);
	return 0;
}

void data_close(struct data *data)
{
	fd_close(&data->dir);
}

int data_lock(const struct data *data, int operation)
{
	return TEMP_FAILURE_RETRY(flock(data->dir, operation)) < 0 ? negative_errno() : 0;
}

int random_tag(const char **tag, struct error *err)
{
	uint64_t number;

	if (getrandom(&number, sizeof(number), GRND_INSECURE) < 0)
		return fail_errno(err, "cannot choose an id");
	*tag = text_format("%016" PRIx64, number);
	return 0;
}

static int open_locked(const struct data *data, const char *place, int operation)
{
	_cleanup_close_ int dir = openat(data->dir, place, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return dir < 0 || TEMP_FAILURE_RETRY(flock(dir, operation)) < 0 ? negative_errno() : fd_take(&dir);
}

int data_stage(const struct data *data, struct staged *staged, struct error *err)
{
	/* Keeps a sweep out until the new directory has its own lock. */
	_cleanup_close_ int staging = open_locked(data, DATA_STAGING, LOCK_SH);
	const char *tag;

	TRY(random_tag(&tag, err));

	const char *place = text_format(DATA_STAGING "/%s", tag);
	int dir = staging < 0                           ? staging
		  : mkdirat(data->dir, place, 0700) < 0 ? negative_errno()
							: open_locked(data, place, LOCK_EX);

	if (dir < 0)
		return fail_code(err, dir, "cannot make a directory in %s", data->path);
	*staged = (struct staged){ .data = data, .place = place, .dir = dir };
	return 0;
}

int staged_publish(struct staged *staged, const char *place)
{
	if (renameat2(staged->data->dir, staged->place, staged->data->dir, place, RENAME_NOREPLACE) < 0)
		return negative_errno();
	staged->place = NULL;
	return 0;
}

struct owner_call {
	int user_namespace;
	forked_function *function;
	const void *argument;
};

static int enter_and_call(const void *argument, int *fd, struct error *err)
{
	const struct owner_call *call = argument;

	if (call->user_namespace >= 0 && setns(call->user_namespace, CLONE_NEWUSER) < 0)
		return fail_errno(err, "cannot enter a user namespace");
	return call->function(call->argument, fd, err);
}

int call_as_owner(const struct oci_linux *linux_, forked_function *function, const void *argument, int *fd,
		  struct error *err)
{
	_cleanup_close_ int user_namespace = -1;
	struct oci_id_mapping uid = { .host_id = geteuid(), .size = 1 },
			      gid = { .host_id = getegid(), .size = 1 };
	oci_id_mappings uids = { .items = &uid, .count = 1 }, gids = { .items = &gid, .count = 1 };
	bool has_more = linux_ && linux_->uid_mappings.count > 1;

	/* AppArmor would leave this program no capability in the namespace. */
	if (geteuid() != 0 && !apparmor_restricts_caller())
		TRY(user_namespace_make(has_more ? linux_->uid_mappings : uids,
					has_more ? linux_->gid_mappings : gids, &user_namespace, err));

	struct owner_call call = { .user_namespace = user_namespace,
				   .function = function,
				   .argument = argument };

	return forked_call(enter_and_call, &call, fd, err);
}

struct measure_order {
	int dir;
	const char *name;
	struct tree_size *size; /* shared with the child */
};

static int measure_tree(const void *argument, int *fd, struct error *err)
{
	const struct measure_order *order = argument;

	(void)fd, (void)err;
	order->size->result = tree_measure(order->dir, order->name, &order->size->bytes);
	return 0;
}

int measure_as_owner(const struct oci_linux *linux_, int dir, const char *name, struct tree_size *size,
		     struct error *err)
{
	struct measure_order order = {
		.dir = dir,
		.name = name,
		.size = mmap(NULL, sizeof(*size), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
	};

	if (order.size == MAP_FAILED)
		return fail_errno(err, "cannot measure the files");

	int result = call_as_owner(linux_, measure_tree, &order, NULL, err);

	*size = *order.size;
	munmap(order.size, sizeof(*size));
	return result;
}

static int remove_staged(const void *argument, int *fd, struct error *err)
{
	const struct staged *staged = argument;
	int result = tree_remove(staged->data->dir, staged->place);

	(void)fd;
	/* A sweep and the directory's owner can both come to remove it. */
	if (result < 0 && result != -ENOENT)
		return fail_code(err, result, "cannot remove %s/%s", staged->data->path, staged->place);
	return 0;
}

/* Nothing says whose files are in it, so subordinate ids are mapped only once they prove to be needed. */
static int remove_all(const struct staged *staged, struct error *err)
{
	int result = remove_staged(staged, NULL, err);

	if (geteuid() == 0 || (result != -EACCES && result != -EPERM))
		return result;

	struct oci_linux all = { .uid_mappings = subordinate_mappings("/etc/subuid", geteuid()),
				 .gid_mappings = subordinate_mappings("/etc/subgid", getegid()) };

	return call_as_owner(&all, remove_staged, staged, NULL, err);
}

void staged_close(struct staged *staged)
{
	struct error err;

	if (staged->place && remove_all(staged, &err) < 0)
		log_warning("%s", err.message);
	staged->place = NULL;
	fd_close(&staged->dir);
}

int data_discard(const struct data *data, const char *place, struct error *err)
{
	const char *tag;

	/* It makes no directory, so that it works on a full disk. */
	TRY(random_tag(&tag, err));

	struct staged staged = { .data = data, .place = text_format(DATA_STAGING "/%s", tag), .dir = -1 };

	if (renameat(data->dir, place, data->dir, staged.place) < 0)
		return fail_errno(err, "cannot remove %s/%s", data->path, place);
	return remove_all(&staged, err);
}

void data_sweep(const struct data *data)
{
	_cleanup_close_ int staging = open_locked(data, DATA_STAGING, LOCK_EX | LOCK_NB);
	oci_strings names = { 0 };

	if (staging < 0 || directory_list(staging, ".", &names) < 0)
		return;
	fd_close(&staging);
	FOR_EACH (name, names) {
		struct staged staged = { .data = data, .place = text_format(DATA_STAGING "/%s", *name) };

		staged.dir = open_locked(data, staged.place, LOCK_EX | LOCK_NB);
		/* It may have been published and unlocked since we opened it, but then it is not at `place`.
		 */
		if (staged.dir >= 0)
			staged_close(&staged);
	}
}
