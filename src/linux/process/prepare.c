#include "linux/process/process_steps.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/rootfs/rootfs.h"
#include "policy/isolation/wasm.h"
#include "sys/file.h"
#include "sys/passwd.h"
#include "sys/procfs.h"
#include "sys/syscalls.h"
#include "sys/task.h"

#define DEFAULT_UMASK 022

static int fill_in_home(uint32_t uid, oci_strings *env, struct error *err)
{
	_cleanup_(root_close) struct root root = ROOT_INIT;
	struct passwd_entry entry;

	if (!text_empty(env_get(*env, "HOME")))
		return 0;
	TRY(root_open("/", &root, err));
	TRY(passwd_lookup(&root, uid, &entry, err));
	*env = env_with(*env, "HOME", text_empty(entry.home) ? "/" : entry.home);
	return 0;
}

static oci_strings with_writable_home(const struct process *process, oci_strings env)
{
	const char *home = env_get(env, "HOME"), *top = process->wasm_engine ? WASM_CONTAINER "/" : "";

	if (!process->usable_home || (home && (text_equal(home, process->usable_home) ||
					       eaccess(text_format("%s%s", top, home), W_OK) == 0)))
		return env;
	return env_with(env, "HOME", "/tmp");
}

static int enter_directory(const char *path, struct error *err)
{
	_cleanup_close_ int fd =
		sys_openat2(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_CLOEXEC, RESOLVE_NO_MAGICLINKS);
	char current[PATH_MAX];

	if (fd < 0 || fchdir(fd) < 0)
		return fail_errno(err, "chdir to cwd (\"%s\") failed", path);
	/* The kernel prefixes "(unreachable)" to a directory outside the root. */
	if (syscall(SYS_getcwd, current, sizeof(current)) < 0 || current[0] != '/')
		return fail(err, EPERM, "the working directory \"%s\" is outside the container's root", path);
	return 0;
}

static int prepare_module(struct process *process, oci_strings env, struct error *err)
{
	_cleanup_(wasm_places_close) struct wasm_places places = { .container = ROOT_INIT, .modules = -1 };

	TRY(wasm_root_enter(process->is_first, &places.container, &places.modules, err));
	TRY(credentials_apply(process, err));
	return wasm_module_prepare(process, &places, with_writable_home(process, env), err);
}

mode_t process_umask(const struct oci_process *spec)
{
	return spec->user.umask.set ? (mode_t)spec->user.umask.value : DEFAULT_UMASK;
}

static int become_user(struct process *process, oci_strings env, struct error *err)
{
	const struct oci_process *spec = process->plan->spec;
	/*
	 * Either root or the user may be the only one who is let in.
	 * A hardened workload gets no help from root.
	 */
	bool entered = !process->hardened && enter_directory(spec->cwd, err) == 0;

	TRY(credentials_apply(process, err));
	if (!entered)
		TRY(enter_directory(process->has_no_program ? "/" : spec->cwd, err));
	process->argv = strings_to_vector(process->has_no_program ? (oci_strings){ 0 } : spec->args);
	process->envp = strings_to_vector(with_writable_home(process, env));
	process->program = spec->cwd;
	return process->has_no_program ? 0 : program_find(spec->args.items[0], env, &process->program, err);
}

int process_resolve(struct process *process, struct error *err)
{
	oci_strings env = process->plan->env;

	TRY(fill_in_home(process->plan->spec->user.uid, &env, err));
	TRY(streams_prepare(process, err));
	TRY(groups_apply(process, err));
	return become_user(process, env, err);
}

int process_prepare(struct process *process, const int *keep, size_t keep_count, struct error *err)
{
	const struct oci_process *spec = process->plan->spec;
	oci_strings env = process->plan->env;

	umask(process_umask(spec));
	TRY(attributes_apply(process->plan, err));
	TRY(labels_apply(spec, err));
	TRY(fill_in_home(spec->user.uid, &env, err));
	TRY(streams_prepare(process, err));
	TRY(groups_apply(process, err));

	/* From here on paths are the workload's, and must find nothing of the host's in /proc/self/fd. */
	procfs_close();

	int result = fds_close_except_passed(process->passed_fds, keep, keep_count);

	if (result < 0)
		return fail_code(err, result, "cannot close the runtime's descriptors");
	return (process->wasm_engine ? prepare_module : become_user)(process, env, err);
}
