#include "linux/cgroup/directory.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "linux/cgroup/hierarchy.h"
#include "sys/file.h" /* NOLINT(readability-duplicate-include): not the C library's */

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define CLAIM_ATTEMPTS 1000

/*
 * The sticky bit marks a parent directory that we made, and may therefore remove. mkdir itself sets it, so a
 * crash cannot leave the directory unmarked.
 */
#define OUR_PARENT S_ISVTX

/* We never mark or remove these parents: other runtimes use them too, and expect them to stay. */
static const char *const engines_parents[] = { "/docker", "/libpod_parent", "/kubepods", "/k8s.io",
					       "/default" };

static void listing_close(DIR **listing)
{
	if (*listing)
		closedir(*listing);
}

static int walk_below(int fd, cgroup_visitor visit, void *context)
{
	int copy = openat(fd, ".", OPEN_DIRECTORY);
	_cleanup_(listing_close) DIR *listing = copy < 0 ? NULL : fdopendir(copy);
	oci_strings names = { 0 };

	if (!listing) {
		fd_close(&copy);
		return cgroup_is_gone(-errno) ? 0 : negative_errno();
	}
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_type == DT_DIR && !text_equal(entry->d_name, ".") &&
		    !text_equal(entry->d_name, ".."))
			LIST_APPEND(names, text_copy(entry->d_name));
	listing_close(&listing);
	listing = NULL;
	FOR_EACH (name, names) {
		_cleanup_close_ int child = openat(fd, *name, OPEN_DIRECTORY);
		int result = child < 0 ? negative_errno() : walk_below(child, visit, context);

		if (result == 0)
			result = visit(fd, *name, child, context);
		if (result < 0 && !cgroup_is_gone(result))
			return result;
	}
	return 0;
}

int subtree_walk(int fd, cgroup_visitor visit, void *context)
{
	TRY(walk_below(fd, visit, context));

	int result = visit(-1, NULL, fd, context);

	return cgroup_is_gone(result) ? 0 : result;
}

static int collect_pids(int parent, const char *name, int fd, void *context)
{
	oci_ids *pids = context;
	uint64_t pid;
	char *text;
	int result = file_read(fd, "cgroup.procs", 256 * MIB, &text, NULL);

	(void)parent, (void)name;
	/* A threaded cgroup refuses the read. An ancestor, its threaded domain, lists its processes. */
	if (result < 0)
		return result == -EOPNOTSUPP ? 0 : result;
	/* A process outside our pid namespace is listed as 0. */
	for (char *line; (line = strsep(&text, "\n"));)
		if (parse_uint(line, INT32_MAX, &pid) && pid != 0)
			LIST_APPEND(*pids, (uint32_t)pid);
	return 0;
}

static int compare_pids(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

int subtree_pids(int fd, oci_ids *pids)
{
	oci_ids found = { 0 };

	TRY(subtree_walk(fd, collect_pids, &found));
	if (found.items)
		qsort(found.items, found.count, sizeof(*found.items), compare_pids);
	*pids = (oci_ids){ 0 };
	FOR_EACH (pid, found)
		if (pid == found.items || *pid != pid[-1])
			LIST_APPEND(*pids, *pid);
	return 0;
}

bool pids_contain(oci_ids sorted, uint32_t pid)
{
	return sorted.items && bsearch(&pid, sorted.items, sorted.count, sizeof(pid), compare_pids);
}

/*
 * The extended attribute that holds the tag. A workload that owns its cgroup could change a user.* attribute,
 * so we prefer trusted.*, which only the host's root may use.
 */
static const char *tag_name(void)
{
	static const char *name;

	if (!name)
		name = host_rootless() ? "user.agentbox" : "trusted.agentbox";
	return name;
}

int directory_tag(const struct cgroup *cgroup, int fd, bool replace)
{
	if (fsetxattr(fd, tag_name(), cgroup->owner, strlen(cgroup->owner), replace ? 0 : XATTR_CREATE) < 0 &&
	    errno != EOPNOTSUPP)
		return negative_errno();
	return 0;
}

int directory_open(const struct cgroup *cgroup, const struct cgroup_directory *directory, int *fd,
		   struct error *err)
{
	char tag[64] = "";

	*fd = open(directory->path, OPEN_DIRECTORY);
	if (*fd < 0 && (cgroup_is_gone(-errno) || errno == ENOTDIR || errno == ENAMETOOLONG))
		return DIRECTORY_MISSING;
	if (*fd < 0)
		return fail_errno(err, "cannot open the cgroup %s", directory->path);
	if (!cgroup->owner || cgroup->known_ours)
		return DIRECTORY_OURS;
	if (fgetxattr(*fd, tag_name(), tag, sizeof(tag) - 1) >= 0 || errno == ERANGE)
		return text_equal(tag, cgroup->owner) ? DIRECTORY_OURS : DIRECTORY_ANOTHERS;
	if (errno == EOPNOTSUPP)
		return DIRECTORY_OURS;
	if (errno != ENODATA)
		return fail_errno(err, "cannot tell whose cgroup %s is", directory->path);
	/* Root may be cleaning up after a rootless caller, whose tag is in the user.* attribute. */
	return fgetxattr(*fd, "user.agentbox", tag, sizeof(tag) - 1) >= 0 && text_equal(tag, cgroup->owner)
		       ? DIRECTORY_OURS
		       : DIRECTORY_UNTAGGED;
}

int directory_check_unused(const struct cgroup_directory *directory, struct error *err)
{
	const char *path = directory->path;
	_cleanup_close_ int fd = open(path, OPEN_DIRECTORY);
	oci_ids pids = { 0 };
	int result = fd < 0 ? negative_errno() : subtree_pids(fd, &pids);

	if (cgroup_is_gone(result))
		return 0;
	if (result < 0)
		return fail_code(err, result, "cannot use %s as a cgroup", path);

	const char *events = directory_is_v2(directory) ? control_read(path, "cgroup.events") : NULL;

	if (pids.count > 0 || control_number(events, "populated").value)
		return fail(err, EBUSY,
			    "container's cgroup is not empty: %s has processes; choose another cgroupsPath",
			    path);
	if (control_number(events, "frozen").value ||
	    (directory_has(directory, "freezer") &&
	     text_equal(control_read(path, "freezer.state"), "FROZEN")))
		return fail(err, EBUSY, "container's cgroup unexpectedly frozen: thaw or remove %s", path);
	return 0;
}

/* 1 if it was made, 0 if it was there. */
static int make_with_parents(const char *mount, const char *path, mode_t mode)
{
	if (mkdir(path, mode) == 0)
		return 1;
	if (errno == ENOENT && !text_equal(path_parent(path), mount)) {
		const char *parent = path_parent(path);
		mode_t mark = OUR_PARENT;

		FOR_EACH_IN_ARRAY (shared, engines_parents)
			if (text_equal(parent + strlen(mount), *shared))
				mark = 0;
		TRY(make_with_parents(mount, parent, 0755 | mark));
		if (mkdir(path, mode) == 0)
			return 1;
	}
	return errno == EEXIST ? 0 : negative_errno();
}

/* -EAGAIN, -ENOENT and -ENODEV ask for another attempt. */
static int try_claim(const struct cgroup *cgroup, const struct cgroup_directory *directory, int *lock,
		     struct error *err)
{
	mode_t mask = umask(0);
	int made = make_with_parents(directory->mount, directory->path, 0755);

	umask(mask);
	if (made < 0)
		return fail_code(err, made, "unable to apply cgroup configuration: cannot make %s",
				 directory->path);

	_cleanup_close_ int fd = open(directory->path, OPEN_DIRECTORY);

	if (fd < 0)
		return fail_errno(err, "cannot open the cgroup %s", directory->path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return fail(err, EBUSY,
			    "container's cgroup is not empty: another container has %s; choose another "
			    "cgroupsPath",
			    directory->path);
	if (!made)
		TRY(directory_check_unused(directory, err));

	int result = directory_tag(cgroup, fd, false);

	/* A stopped container left this directory. Remove it and retry, to drop its limits and its tag. */
	if (result == -EEXIST) {
		TRY(directory_check_unused(directory, err));
		result = directory_remove(directory, fd) ?: -EAGAIN;
	}
	if (result < 0)
		return fail_code(err, result, "cannot take over the cgroup %s", directory->path);
	*lock = fd_take(&fd);
	return 0;
}

int directory_claim(const struct cgroup *cgroup, const struct cgroup_directory *directory, int *lock,
		    struct error *err)
{
	int result = -EAGAIN;

	/* Retry, because another container's teardown can remove the parent until our directory is in it. */
	for (int left = CLAIM_ATTEMPTS; left > 0 && (result == -EAGAIN || cgroup_is_gone(result)); left--)
		result = try_claim(cgroup, directory, lock, err);
	return result;
}

static int remove_child(int parent, const char *name, int fd, void *context)
{
	(void)fd, (void)context;
	return name && unlinkat(parent, name, AT_REMOVEDIR) < 0 ? negative_errno() : 0;
}

int directory_remove(const struct cgroup_directory *directory, int fd)
{
	if (rmdir(directory->path) == 0 || cgroup_is_gone(-errno))
		return 0;

	/*
	 * A cgroup can be delegated to a caller who may not write its parent, and so cannot remove it. It is
	 * then emptied and untagged, for the next container to use.
	 */
	bool delegated = errno == EACCES || errno == EPERM;
	oci_ids pids;

	if (!delegated && errno != EBUSY)
		return negative_errno();
	TRY(subtree_walk(fd, remove_child, NULL));
	if (!delegated)
		return rmdir(directory->path) == 0 || cgroup_is_gone(-errno) ? 0 : negative_errno();
	TRY(subtree_pids(fd, &pids));
	if (pids.count > 0)
		return -EBUSY;
	return fremovexattr(fd, tag_name()) == 0 || errno == ENODATA ? 0 : negative_errno();
}

void directory_remove_parents(const struct cgroup_directory *directory)
{
	for (const char *path = path_parent(directory->path); strlen(path) > strlen(directory->mount);
	     path = path_parent(path)) {
		struct stat status;

		if (stat(path, &status) < 0)
			continue;
		if (!(status.st_mode & OUR_PARENT) || (rmdir(path) < 0 && !cgroup_is_gone(-errno)))
			return;
	}
}
