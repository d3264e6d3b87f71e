#include "sys/sealed_copy.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/text.h"
#include "sys/exe_link.h"
#include "sys/file.h"

#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
#define MEMFD_EXECUTABLE 0x10U /* since Linux 6.3 */
#define MAX_SEGMENTS 32
#define CANNOT_SEAL "cannot make a sealed copy of the runtime (vm.memfd_noexec must not be 2)"

/* Symbols and debugging data follow the segments, and are several times their size. */
static ssize_t bytes_needed(int program)
{
#ifdef SANITIZED
	struct stat status;

	return fstat(program, &status) < 0 ? negative_errno() : status.st_size; /* reports need the symbols */
#else
	struct {
		ElfW(Ehdr) header;
		ElfW(Phdr) segments[MAX_SEGMENTS];
	} start;
	size_t end = 0;

	if (pread(program, &start, sizeof(start), 0) != sizeof(start) ||
	    start.header.e_phoff != sizeof(start.header) || start.header.e_phnum > MAX_SEGMENTS)
		return -ENOEXEC;
	for (size_t i = 0; i < start.header.e_phnum; i++)
		end = MAX(end, start.segments[i].p_offset + start.segments[i].p_filesz);
	return (ssize_t)end;
#endif
}

static int make_memory_file(void)
{
	int fd = memfd_create("agentbox", MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_EXECUTABLE);

	return fd < 0 && errno == EINVAL ? memfd_create("agentbox", MFD_CLOEXEC | MFD_ALLOW_SEALING) : fd;
}

/* With an `origin`, the last PATH_MAX bytes of the copy hold that path. */
static int copy_and_seal(int program, const char *origin)
{
	_cleanup_close_ int copy = make_memory_file();
	char trailer[PATH_MAX] = "";
	ssize_t size = copy < 0 ? negative_errno() : bytes_needed(program);

	if (size < 0)
		return (int)size;
	for (off_t done = 0; done < size;) {
		ssize_t count = sendfile(copy, program, &done, (size_t)(size - done));

		if (count <= 0)
			return count < 0 ? negative_errno() : -EIO;
	}
	if (origin) {
		snprintf(trailer, sizeof(trailer), "%s", origin);
		TRY(fd_write_all(copy, trailer, sizeof(trailer)));
	}
	return fcntl(copy, F_ADD_SEALS, SEALS) < 0 ? negative_errno() : fd_take(&copy);
}

static int make_copy(int program, const char *origin, int *copy, struct error *err)
{
	*copy = copy_and_seal(program, origin);
	if (*copy < 0)
		return fail_code(err, *copy, CANNOT_SEAL);
	return 0;
}

int sealed_copy_make(int program, int *copy, struct error *err)
{
	return make_copy(program, NULL, copy, err);
}

/* Set by seal_own_binary. */
static bool runs_from_copy, link_is_loose;

int own_binary_path(const char **path, struct error *err)
{
	char trailer[PATH_MAX];

	if (!runs_from_copy) {
		int result = link_read(AT_FDCWD, "/proc/self/exe", path);

		return result < 0 ? fail_code(err, result, "cannot find the agentbox binary") : 0;
	}

	_cleanup_close_ int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	if (self < 0 || lseek(self, -(off_t)sizeof(trailer), SEEK_END) < 0 ||
	    read(self, trailer, sizeof(trailer)) != sizeof(trailer))
		return fail_errno(err, "cannot find the agentbox binary");
	/* Someone else's sealed copy of us has no trailer. */
	*path = trailer[0] == '/' ? text_copy_part(trailer, strnlen(trailer, sizeof(trailer))) : "/";
	return 0;
}

int seal_own_binary(char **argv, struct error *err)
{
	_cleanup_close_ int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC), copy = -1;
	const char *origin;

	if (self < 0)
		return fail_errno(err, "cannot open the runtime's own binary");

	int seals = fcntl(self, F_GET_SEALS);

	prctl(PR_SET_NAME, "agentbox");
	if (seals >= 0 && (seals & SEALS) == SEALS) {
		runs_from_copy = true;
		return 0;
	}

	int result = exe_link_loosen(self);

	link_is_loose = result == 0;
	if (link_is_loose)
		return 0;
	if (result == -ENOMEM)
		return fail_code(err, result, "cannot protect the runtime's own binary");
	TRY(own_binary_path(&origin, err));
	TRY(make_copy(self, origin, &copy, err));
	fexecve(copy, argv, environ);
	return fail_errno(err, "cannot run the sealed copy of the runtime");
}

/* The file is empty: nothing has a reason to run us again. */
int seal_exe_link(struct error *err)
{
	if (!link_is_loose)
		return 0;

	_cleanup_close_ int empty = make_memory_file();
	int result =
		empty < 0 || fcntl(empty, F_ADD_SEALS, SEALS) < 0 ? negative_errno() : exe_link_set(empty);

	return result < 0 ? fail_code(err, result, CANNOT_SEAL) : 0;
}
