#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "command/command.h"
#include "policy/config/defaults.h"
#include "sys/file.h"

static int write_new_file(const char *path, const char *text, struct error *err)
{
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return errno == EEXIST ? fail(err, EEXIST, "%s exists; remove it first", path)
				       : fail_errno(err, "cannot create %s", path);

	int result = fd_write_all(fd, text, strlen(text));

	if (result < 0)
		unlink(path);
	return result < 0 ? fail_code(err, result, "cannot write %s", path) : 0;
}

static int write_spec(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	struct oci_config config = config_default();
	struct statfs cgroups;

	(void)globals;
	if (statfs("/sys/fs/cgroup", &cgroups) == 0 && cgroups.f_type == CGROUP2_SUPER_MAGIC)
		LIST_APPEND(config.linux_.namespaces, (struct oci_namespace){ .type = "cgroup" });
	if (option_given(arguments, "rootless"))
		config_make_rootless(&config, geteuid(), getegid());
	return write_new_file(path_absolute(option_value(arguments, "bundle") ?: ".",
					    option_value(arguments, "file") ?: "config.json"),
			      document_print(document_encode(&oci_config_schema, &config), JSON_PRETTY), err);
}

static const struct option options[] = {
	{ "bundle", 'b', "DIR", "where to write it (default: the working directory)" },
	{ "file", 'f', "FILE", "another name than config.json" },
	{ "rootless", 0, NULL, "for the current user, without root" },
	{ 0 },
};

const struct command command_spec = {
	.name = "spec",
	.options = options,
	.run = write_spec,
};
