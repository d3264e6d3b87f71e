/*
 * The kernel refuses a new link while the old one's file is mapped through the same mount. So the program is
 * first mapped again in place, from a mount of its own. No byte of it changes. /proc/PID/map_files leads to
 * that mount, so it is read-only.
 */
#include "sys/exe_link.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "sys/file.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"

/* The only call that sets the link with CAP_SYS_ADMIN sets all of these too. */
static struct prctl_mm_map layout;

static int read_layout(void)
{
	static const struct {
		size_t field; /* as proc_pid_stat(5) numbers them */
		__typeof__(layout.brk) *address;
	} wanted[] = {
		{ 26, &layout.start_code }, { 27, &layout.end_code }, { 28, &layout.start_stack },
		{ 45, &layout.start_data }, { 46, &layout.end_data }, { 47, &layout.start_brk },
		{ 48, &layout.arg_start },  { 49, &layout.arg_end },  { 50, &layout.env_start },
		{ 51, &layout.env_end },
	};
	oci_strings fields;
	uint64_t address;

	TRY(procfs_read_stat("self", &fields));
	FOR_EACH_IN_ARRAY (each, wanted) {
		if (each->field >= fields.count ||
		    !parse_uint(fields.items[each->field], UINT64_MAX, &address))
			return -EBADMSG;
		*each->address = address;
	}
	return 0;
}

/* The data has been written to, so a copy takes its place. Nothing writes to it in between. */
static bool replace_by_copy(char *start, size_t length)
{
	void *copy =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	return copy != MAP_FAILED && mremap(memcpy(copy, start, length), length, length,
					    MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED;
}

static bool map_again(const ElfW(Phdr) * segment, ElfW(Addr) base, int file)
{
	size_t page = (size_t)getpagesize(), skew = segment->p_vaddr % page;
	size_t length = roundup(skew + segment->p_filesz, page);
	char *start = (char *)(base + segment->p_vaddr - skew); /* NOLINT(performance-no-int-to-ptr) */

	/* As the loader left it. This header follows the data's. */
	if (segment->p_type == PT_GNU_RELRO)
		return mprotect(start, (skew + segment->p_memsz) / page * page, PROT_READ) == 0;
	if (segment->p_type != PT_LOAD || segment->p_filesz == 0)
		return true;
	if (segment->p_flags & PF_W)
		return replace_by_copy(start, length);
	return mmap(start, length, PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0),
		    MAP_PRIVATE | MAP_FIXED, file, (off_t)(segment->p_offset - skew)) != MAP_FAILED;
}

/* The program comes before its libraries, so this never returns 0 to go on. */
static int map_program_again(struct dl_phdr_info *program, size_t size, void *file)
{
	(void)size;
	for (size_t i = 0; i < program->dlpi_phnum; i++)
		if (!map_again(&program->dlpi_phdr[i], program->dlpi_addr, *(const int *)file))
			return negative_errno();
	return 1;
}

int exe_link_loosen(int self)
{
	/* Elsewhere the code would lose PROT_BTI. A sanitizer would object to the copy of its red zones. */
#if !defined(__x86_64__) || defined(SANITIZED)
	const bool is_supported = false;
#else
	const bool is_supported = true;
#endif
	if (!is_supported)
		return -ENOTSUP;

	_cleanup_close_ int mount = sys_open_tree(self, OPEN_TREE_CLONE);

	if (mount < 0 ||
	    sys_mount_setattr(mount, 0, (struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY }) < 0)
		return negative_errno();

	_cleanup_close_ int file = procfs_reopen(mount, O_RDONLY);

	TRY(file);
	TRY(read_layout());
	TRY(dl_iterate_phdr(map_program_again, &file));
	/* This changes nothing, and shows that it works. */
	return exe_link_set(self);
}

int exe_link_set(int program)
{
	layout.brk = (uintptr_t)sbrk(0);
	layout.exe_fd = (uint32_t)program;
	return prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof(layout), 0) < 0 ? negative_errno() : 0;
}
