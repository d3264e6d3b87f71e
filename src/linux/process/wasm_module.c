/*
 * Finds a WebAssembly module with the workload's rights, and puts the engine in its place. The errors are
 * worded as those of program.c, for the exit codes 126 and 127.
 */
#include "linux/process/process_steps.h"

#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/list.h"
#include "base/text.h"
#include "policy/isolation/wasm.h"
#include "sys/file.h"
#include "sys/syscalls.h"

#define MAGIC "\0asm"
#define MAGIC_SIZE (sizeof(MAGIC) - 1)

/* Its _start calls poll_oneoff for ever, to wait for the monotonic clock. */
static const char sleeping_module[] =
	MAGIC "\x01\0\0\0"
	      "\x01\x0c\x02\x60\x04\x7f\x7f\x7f\x7f\x01\x7f\x60\0\0"           /* types */
	      "\x02\x26\x01\x16wasi_snapshot_preview1\x0bpoll_oneoff\0\0"      /* imports */
	      "\x03\x02\x01\x01"                                               /* functions */
	      "\x05\x03\x01\0\x01"                                             /* memory */
	      "\x07\x13\x02\x06memory\x02\0\x06_start\0\x01"                   /* exports */
	      "\x0a\x14\x01\x12\0\x03\x40\x41\0\x41\x30\x41\x01\x41\x28\x10\0" /* code */
	      "\x1a\x0c\0\x0b\x0b"
	      "\x0b\x14\x01\0\x41\x10\x0b\x0e\x01\0\0\0\0\0\0\0\0\0\0\0\0\x40"; /* data: 20 hours */

static int open_module(const struct root *container, const char *path)
{
	_cleanup_close_ int found = root_resolve(container, path, 0);
	struct statvfs filesystem;
	struct stat status;

	TRY(found);
	if (fstat(found, &status) < 0 || fstatvfs(found, &filesystem) < 0)
		return negative_errno();
	if (!S_ISREG(status.st_mode) || (filesystem.f_flag & ST_NOEXEC))
		return -EACCES;

	/* There is no procfs to open it again through, so see that the path still leads to it. */
	_cleanup_close_ int fd =
		sys_openat2(container->fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
			    RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);

	if (fd < 0)
		return negative_errno();
	return fd_same_file(fd, found) ? fd_take(&fd) : -ESTALE;
}

static int find_module(const struct root *container, const char *cwd, const char *name, oci_strings env,
		       int *module, struct error *err)
{
	if (strchr(name, '/')) {
		*module = open_module(container, path_absolute(cwd, name));
		return *module < 0 ? fail_code(err, *module, "exec: \"%s\"", name) : 0;
	}

	/* Images of modules often have `ENTRYPOINT ["app.wasm"]`, and mean the working directory. */
	oci_strings directories = strings_split(text_format("%s:.", env_get(env, "PATH") ?: ""), ":");

	FOR_EACH (directory, directories) {
		*module = open_module(container, path_absolute(path_absolute(cwd, *directory), name));
		if (*module >= 0)
			return 0;
	}
	return fail(err, ENOENT, "exec: \"%s\": executable file not found in $PATH", name);
}

/* The engine would take other kinds of file, such as its own compiled code, so it gets what we checked. */
static int copy_module(int module, const char *name, int copy, struct error *err)
{
	char magic[MAGIC_SIZE];
	ssize_t length;

	if (read(module, magic, MAGIC_SIZE) != MAGIC_SIZE || memcmp(magic, MAGIC, MAGIC_SIZE) != 0)
		return fail_as(err, ERROR_EXEC,
			       fail_code(err, EACCES,
					 "exec: \"%s\": the isolation \"wasm\" runs only WebAssembly modules",
					 name));

	int result = fd_write_all(copy, magic, MAGIC_SIZE);

	while (result == 0 && (length = sendfile(copy, module, NULL, GIB)) != 0)
		result = length < 0 ? negative_errno() : 0;
	return result < 0 ? fail_code(err, result, "cannot copy the module %s, which may have 1 GiB at most",
				      name)
			  : 0;
}

static int place_module(const struct process *process, const struct wasm_places *places, oci_strings env,
			const char **path, struct error *err)
{
	const struct oci_process *spec = process->plan->spec;
	const char *name = spec->args.items[0];
	_cleanup_close_ int module = -1;

	if (!process->sleeps && find_module(&places->container, spec->cwd, name, env, &module, err) < 0)
		return fail_as(err, ERROR_EXEC, error_result(err));

	_cleanup_close_ int copy = openat(places->modules, basename(name), O_WRONLY | O_CREAT | O_CLOEXEC, 0);

	if (copy < 0 || fchmod(copy, 0444) < 0 ||
	    (process->sleeps && fd_write_all(copy, sleeping_module, sizeof(sleeping_module) - 1) < 0))
		return fail_errno(err, "cannot copy the module %s", name);
	*path = text_format(WASM_MODULES "/%s", basename(name));
	return process->sleeps ? 0 : copy_module(module, name, copy, err);
}

static int follow_to_directory(const struct root *container, const char *path, const char **real)
{
	_cleanup_close_ int fd = root_resolve(container, path, O_DIRECTORY);

	TRY(fd);
	if (syscall(SYS_faccessat2, fd, "", R_OK | X_OK, AT_EACCESS | AT_EMPTY_PATH) < 0)
		return negative_errno();
	return root_follow_links(container, path, real);
}

/*
 * WASI has no working directory: a module's C library takes "a" and "/a" alike, and looks for the pre-opened
 * directory whose name starts the path. So each directory at the top has its own name, and "." takes the
 * rest.
 */
static int choose_directories(const struct root *container, const char *cwd, oci_pairs *directories,
			      struct error *err)
{
	oci_strings names = { 0 };
	const char *real = NULL;
	int result = directory_list(container->fd, ".", &names);

	if (result < 0)
		return fail_code(err, result, "cannot list the container's root");
	FOR_EACH (name, names) {
		const char *path = text_format("/%s", *name);

		if (follow_to_directory(container, path, &real) == 0 && !path_within(real, WASM_ROOT))
			LIST_APPEND(*directories, (struct oci_pair){ .key = path, .value = real });
	}
	result = follow_to_directory(container, cwd, &real);
	if (result < 0)
		return fail_code(err, result, "chdir to cwd (\"%s\") failed", cwd);
	LIST_APPEND(*directories, (struct oci_pair){ .key = ".", .value = real });
	return 0;
}

void wasm_places_close(struct wasm_places *places)
{
	root_close(&places->container);
	fd_close(&places->modules);
}

int wasm_module_prepare(struct process *process, const struct wasm_places *places, oci_strings env,
			struct error *err)
{
	const struct oci_process *spec = process->plan->spec;
	/* Go's library, for one, takes its working directory from PWD. */
	struct wasm_launch launch = { .engine = process->wasm_engine,
				      .has_loader = access(WASM_LOADER, F_OK) == 0,
				      .args = { .items = spec->args.items + 1,
						.count = spec->args.count - 1 },
				      .env = env_get(env, "PWD") ? env : env_with(env, "PWD", spec->cwd) };
	oci_strings engine_args;

	TRY(choose_directories(&places->container, spec->cwd, &launch.directories, err));
	TRY(place_module(process, places, env, &launch.module, err));
	TRY(wasm_command(&launch, &engine_args, err));
	process->program = engine_args.items[0];
	process->argv = strings_to_vector(engine_args);
	process->envp = strings_to_vector((oci_strings){ 0 });
	return 0;
}
