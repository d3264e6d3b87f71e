/* Finds args[0] ahead of execve. Engines turn the wording of these errors into the exit codes 126 and 127. */
#include "linux/process/process_steps.h"

#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/syscalls.h"

static int check_executable(const char *path)
{
	_cleanup_close_ int fd = sys_openat2(AT_FDCWD, path, O_PATH | O_CLOEXEC, RESOLVE_NO_MAGICLINKS);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return negative_errno();
	if (!S_ISREG(status.st_mode))
		return S_ISDIR(status.st_mode) ? -EISDIR : -EACCES;
	return syscall(SYS_faccessat2, fd, "", X_OK, AT_EACCESS | AT_EMPTY_PATH) < 0 ? negative_errno() : 0;
}

static int find(const char *name, oci_strings env, const char **path, struct error *err)
{
	if (strchr(name, '/')) {
		int result = check_executable(name);

		if (result == -EISDIR)
			return fail_code(err, EACCES, "exec: \"%s\": is a directory", name);
		if (result < 0)
			return fail_code(err, result, "exec: \"%s\"", name);
		*path = name;
		return 0;
	}

	oci_strings directories = strings_split(env_get(env, "PATH") ?: "", ":");

	FOR_EACH (directory, directories) {
		const char *candidate = text_format("%s/%s", *directory, name);

		if (check_executable(candidate) == 0) {
			*path = candidate;
			return 0;
		}
	}
	return fail(err, ENOENT, "exec: \"%s\": executable file not found in $PATH", name);
}

int program_find(const char *name, oci_strings env, const char **path, struct error *err)
{
	int result = find(name, env, path, err);

	return result < 0 ? fail_as(err, ERROR_EXEC, result) : 0;
}
