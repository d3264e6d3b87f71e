#include "sys/sealed_copy.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "sys/file.h"

#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
#define MEMFD_EXECUTABLE 0x10U /* since Linux 6.3 */

/* Symbols and debugging data follow the segments, and are several times their size. */
static size_t bytes_needed(size_t file_size)
{
#ifdef SANITIZED
	return file_size; /* reports need the symbols */
#else
	const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR); /* NOLINT(performance-no-int-to-ptr) */
	size_t end = 0;

	for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
		if (segments[i].p_offset + segments[i].p_filesz > end)
			end = segments[i].p_offset + segments[i].p_filesz;
	return end < file_size ? end : file_size;
#endif
}

static int make_sealed_copy(int original)
{
	_cleanup_close_ int copy =
		memfd_create("agentbox", MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_EXECUTABLE);
	struct stat status;

	if (copy < 0 && errno == EINVAL)
		copy = memfd_create("agentbox", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (copy < 0 || fstat(original, &status) < 0)
		return negative_errno();
	for (size_t left = bytes_needed((size_t)status.st_size); left > 0;) {
		ssize_t count = sendfile(copy, original, NULL, left);

		if (count <= 0)
			return count < 0 ? negative_errno() : -EIO;
		left -= (size_t)count;
	}
	return fcntl(copy, F_ADD_SEALS, SEALS) < 0 ? negative_errno() : fd_take(&copy);
}

int seal_own_binary(char **argv, struct error *err)
{
	_cleanup_close_ int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	if (self < 0)
		return fail_errno(err, "cannot open the runtime's own binary");

	int seals = fcntl(self, F_GET_SEALS);

	if (seals >= 0 && (seals & SEALS) == SEALS) {
		prctl(PR_SET_NAME, "agentbox");
		return 0;
	}

	_cleanup_close_ int copy = make_sealed_copy(self);

	if (copy < 0)
		return fail_code(err, copy,
				 "cannot make a sealed copy of the runtime (vm.memfd_noexec must not be 2)");
	fexecve(copy, argv, environ);
	return fail_errno(err, "cannot run the sealed copy of the runtime");
}
