#include "policy/config/sysctl.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

static const struct {
	const char *pattern;
	enum namespace_index namespace;
} owners[] = {
	{ "net/*", NAMESPACE_NETWORK },         { "user/*", NAMESPACE_USER },
	{ "fs/mqueue/*", NAMESPACE_IPC },       { "kernel/msgmax", NAMESPACE_IPC },
	{ "kernel/msgmn[bi]", NAMESPACE_IPC },  { "kernel/sem", NAMESPACE_IPC },
	{ "kernel/shmall", NAMESPACE_IPC },     { "kernel/shmmax", NAMESPACE_IPC },
	{ "kernel/shmmni", NAMESPACE_IPC },     { "kernel/shm_rmid_forced", NAMESPACE_IPC },
	{ "kernel/domainname", NAMESPACE_UTS },
};

const char *sysctl_path(const char *name)
{
	char *path = text_copy(name);

	if (name[strcspn(name, "./")] == '.')
		for (char *c = path; *c; c++)
			if (*c == '.' || *c == '/')
				*c = *c == '.' ? '/' : '.';
	return path;
}

enum namespace_index sysctl_namespace(const char *name)
{
	const char *path = sysctl_path(name);

	if (text_equal(path_clean(path) + 1, path))
		FOR_EACH_IN_ARRAY (owner, owners)
			if (fnmatch(owner->pattern, path, 0) == 0)
				return owner->namespace;
	return NAMESPACE_COUNT;
}
