/* The files that a dynamically linked engine needs. The engine has been found to be trusted by now. */
#include "host/wall_engines.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/task.h"

#define MOST_PATH_BYTES 4096

/* Leaves `loader` NULL for a static program. */
static int read_loader(const char *path, const char **loader, struct error *err)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;

	if (fd < 0 || pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(segment))
		return fail(err, ENOEXEC,
			    "%s is not a native program; give the path of the engine itself, and not of a "
			    "script, as \"isolation-engine\"",
			    path);
	for (size_t i = 0; i < header.e_phnum && !*loader; i++) {
		if (pread(fd, &segment, sizeof(segment), (off_t)(header.e_phoff + i * sizeof(segment))) !=
		    sizeof(segment))
			return fail(err, ENOEXEC, "%s is damaged; install it again", path);
		if (segment.p_type != PT_INTERP)
			continue;

		char *text = arena_alloc(MOST_PATH_BYTES + 1);

		if (pread(fd, text, MOST_PATH_BYTES, (off_t)segment.p_offset) <= 0 || *text != '/')
			return fail(err, ENOEXEC, "%s is damaged; install it again", path);
		*loader = text;
	}
	return 0;
}

struct listing {
	const char *argv[4];
	int output;
};

static int run_loader(void *argument)
{
	const struct listing *listing = argument;

	if (dup2(listing->output, STDOUT_FILENO) >= 0 && dup2(listing->output, STDERR_FILENO) >= 0)
		execve(listing->argv[0], (char *const *)listing->argv, (char *[]){ NULL });
	return 127;
}

/* As ldd does. The loader maps the libraries, and runs none of their code. */
static int list_libraries(const struct engine_facts *engine, char **text, struct error *err)
{
	_cleanup_close_ int output = memfd_create("libraries", MFD_CLOEXEC);
	struct listing listing = { .argv = { engine->loader, "--list", engine->path }, .output = output };
	_cleanup_(task_close) struct task loader = TASK_INIT;

	if (output < 0)
		return fail_errno(err, "cannot list the libraries of %s", engine->path);
	TRY(task_spawn(run_loader, &listing, &loader, err));

	int status = task_wait(loader.pid);

	if (status != 0 || lseek(output, 0, SEEK_SET) < 0 || fd_read_all(output, MIB, text, NULL) < 0)
		return fail(err, ELIBACC, "%s lacks a library; install the one that `ldd %s` misses",
			    engine->path, text_shell_word(engine->path));
	return 0;
}

int engine_libraries_find(struct engine_facts *engine, struct error *err)
{
	char *text = NULL;

	TRY(read_loader(engine->path, &engine->loader, err));
	if (!engine->loader)
		return 0;
	TRY(engine_file_check(engine->loader, err));
	TRY(list_libraries(engine, &text, err));

	oci_strings lines = strings_split(text, "\n");

	/* Each is "NAME => PATH (ADDRESS)". Those of the loader and the vDSO have no bare name and path. */
	FOR_EACH (line, lines) {
		const char *arrow = strstr(*line, " => "), *end = strrchr(*line, '(');

		if (!arrow || !end || end < arrow)
			continue;

		const char *name = text_trim(text_copy_part(*line, (size_t)(arrow - *line)));
		const char *path = text_trim(text_copy_part(arrow + 4, (size_t)(end - arrow) - 4));

		if (strchr(name, '/'))
			continue;
		TRY(engine_file_check(path, err));
		LIST_APPEND(engine->libraries, (struct oci_pair){ .key = name, .value = path });
	}
	return 0;
}
