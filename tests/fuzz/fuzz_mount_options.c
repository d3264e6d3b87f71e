/* A mount's type and then its options, one on each line. */
#include "fuzz.h"

#include "policy/config/mount_options.h"

static void fuzz(const char *text, size_t length)
{
	oci_strings lines = strings_split(text_copy_part(text, length), "\n");
	struct oci_mount mount = { .destination = "/data", .source = "/source" };
	struct mount_options options;

	FOR_EACH (line, lines)
		if (mount.type)
			LIST_APPEND(mount.options, *line);
		else
			mount.type = *line;
	mount_options_parse(&mount, &options);
	FOR_EACH (flags, options.propagation)
		REQUIRE(*flags != 0);

	/* Whatever came before, the last word counts. */
	LIST_APPEND(mount.options, "rro");
	mount_options_parse(&mount, &options);
	REQUIRE(mount_options_readonly(&options));
}
