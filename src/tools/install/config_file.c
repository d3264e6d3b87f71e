/* An engine's configuration files: reading them, and replacing them without losing anything. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "tools/install/engines.h"

#define MAX_CONFIG_MIB 1

int config_read(const char *path, const char **text, struct error *err)
{
	struct stat status;
	size_t length;
	char *content;

	*text = NULL;
	if (lstat(path, &status) < 0 && errno == ENOENT)
		return 0;
	if (stat(path, &status) < 0)
		return fail_errno(err, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(err, EINVAL, "%s is not a regular file", path);

	int result = file_read(AT_FDCWD, path, MAX_CONFIG_MIB * MIB, &content, &length);

	if (result == -EFBIG)
		return fail(err, EFBIG, "%s: larger than the limit of %d MiB", path, MAX_CONFIG_MIB);
	if (result < 0)
		return fail_code(err, result, "cannot read %s", path);
	if (strlen(content) != length)
		return fail(err, EINVAL, "%s holds NUL bytes; save it as UTF-8", path);
	*text = content;
	return 0;
}

const char *config_backup(const char *path)
{
	struct error ignored;
	const char *text;

	return config_read(text_format("%s" BACKUP_SUFFIX, path), &text, &ignored) == 0 ? text : NULL;
}

void config_change(struct installation *plan, struct edit edit)
{
	if (!text_equal(edit.before, edit.after))
		LIST_APPEND(plan->edits, edit);
}

static int fill(int fd, const char *text, const struct stat *like)
{
	TRY(fd_write_all(fd, text, strlen(text)));
	if (like && fchown(fd, like->st_uid, like->st_gid) < 0)
		return negative_errno();
	return fchmod(fd, like ? like->st_mode & 0777 : 0644) < 0 || fsync(fd) < 0 ? negative_errno() : 0;
}

/* `like` gives the owner and the mode, or is NULL. */
static int replace(const char *path, const char *text, const struct stat *like, struct error *err)
{
	const char *directory = path_parent(path);
	char *temporary = text_format("%s/.agentbox-XXXXXX", directory);
	int result = directory_make_all(directory, 0755);

	if (result < 0)
		return fail_code(err, result, "cannot create %s", directory);

	_cleanup_close_ int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd < 0)
		return fail_errno(err, "cannot write %s", path);
	result = fill(fd, text, like);
	if (result == 0 && rename(temporary, path) < 0)
		result = negative_errno();
	if (result == 0)
		return 0;
	unlink(temporary);
	return fail_code(err, result, "cannot write %s", path);
}

int config_apply(const struct edit *edit, struct error *err)
{
	struct stat status;

	if (!edit->before)
		return replace(edit->path, edit->after, NULL, err);

	const char *resolved = path_real(edit->path);

	if (!resolved || stat(resolved, &status) < 0)
		return fail_errno(err, "cannot read %s", edit->path);
	if (edit->back_up)
		TRY(replace(text_format("%s" BACKUP_SUFFIX, edit->path), edit->before, &status, err));
	if (edit->after)
		return replace(resolved, edit->after, &status, err);
	return unlink(edit->path) < 0 ? fail_errno(err, "cannot remove %s", edit->path) : 0;
}
