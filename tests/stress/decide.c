/*
 * decide CONFIG: all the work that `create` does on a config before it
 * touches the host, for valgrind to count.
 */
#include "sys/file.h"
#include "tests/fuzz/fuzz_config.c" /* NOLINT(bugprone-suspicious-include) */

int main(int argc, char **argv)
{
	size_t length;
	char *text;

	if (argc != 2 || file_read(AT_FDCWD, argv[1], JSON_MAX_BYTES, &text, &length) < 0)
		return 2;
	fuzz(text, length);
	/* Each other wall has a built-in profile, which may refuse what the rest accept. */
	return plans_made == profile_builtin_names().count - (ISOLATION_COUNT - 1) ? 0 : 1;
}
