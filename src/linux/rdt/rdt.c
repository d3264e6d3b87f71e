#include "linux/rdt/rdt.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"

#define RESCTRL "/sys/fs/resctrl"

static const char *group_path(const struct oci_intel_rdt *rdt, const char *id)
{
	return path_clean(text_format(RESCTRL "/%s", text_empty(rdt->clos_id) ? id : rdt->clos_id));
}

static const char *mon_group_path(const struct oci_intel_rdt *rdt, const char *id)
{
	return rdt->enable_monitoring ? text_format("%s/mon_groups/%s", group_path(rdt, id), id) : NULL;
}

static int check_mounted(struct error *err)
{
	struct statfs filesystem;

	if (statfs(RESCTRL, &filesystem) < 0 || filesystem.f_type != RDTGROUP_SUPER_MAGIC)
		return fail(err, ENOTSUP, "linux.intelRdt: this host has no resctrl filesystem at " RESCTRL);
	return 0;
}

int rdt_locate(const struct oci_intel_rdt *rdt, const char *id, const char **group, const char **monitor,
	       struct error *err)
{
	if (!rdt->set)
		return 0;
	TRY(check_mounted(err));
	*group = text_empty(rdt->clos_id) ? group_path(rdt, id) : NULL;
	*monitor = mon_group_path(rdt, id);
	return 0;
}

static const char *schemata_text(const struct oci_intel_rdt *rdt)
{
	struct builder text = { 0 };

	if (!text_empty(rdt->l3_cache_schema))
		builder_format(&text, "%s\n", rdt->l3_cache_schema);
	if (!text_empty(rdt->mem_bw_schema))
		builder_format(&text, "%s\n", rdt->mem_bw_schema);
	FOR_EACH (line, rdt->schemata)
		builder_format(&text, "%s\n", *line);
	return builder_text(&text);
}

int rdt_apply(const struct oci_intel_rdt *rdt, const char *id, struct error *err)
{
	if (!rdt->set)
		return 0;

	const char *group = group_path(rdt, id), *monitor = mon_group_path(rdt, id),
		   *schemata = schemata_text(rdt);

	TRY(check_mounted(err));
	if (!text_empty(rdt->clos_id) && text_empty(schemata) && access(group, F_OK) < 0)
		return fail(err, EINVAL,
			    "linux.intelRdt: without schemata, the class %s must be there already", group);
	if (mkdir(group, 0755) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make %s", group);
	if (monitor && mkdir(monitor, 0755) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make %s", monitor);

	int result =
		text_empty(schemata) ? 0 : file_write(AT_FDCWD, text_format("%s/schemata", group), schemata);

	return result < 0 ? fail_code(err, result, "cannot write the schemata of %s", group) : 0;
}

int rdt_add_process(const struct oci_intel_rdt *rdt, const char *id, pid_t pid, struct error *err)
{
	if (!rdt->set)
		return 0;

	const char *groups[] = { group_path(rdt, id), mon_group_path(rdt, id) };

	FOR_EACH_IN_ARRAY (group, groups) {
		int result =
			*group ? file_write(AT_FDCWD, text_format("%s/tasks", *group), text_format("%d", pid))
			       : 0;

		if (result < 0)
			return fail_code(err, result, "cannot join %s", *group);
	}
	return 0;
}

int rdt_remove(const char *group, const char *monitor, struct error *err)
{
	const char *paths[] = { monitor, group };

	FOR_EACH_IN_ARRAY (path, paths)
		if (*path && rmdir(*path) < 0 && errno != ENOENT)
			return fail_errno(err, "cannot remove %s", *path);
	return 0;
}
