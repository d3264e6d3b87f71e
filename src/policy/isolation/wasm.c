/* WebAssembly: the program is a WASI module, which the host's engine runs inside the container. */
#include "policy/isolation/wasm.h"

#include <string.h>

#include "policy/isolation/walls.h"
#include "policy/profile/rewrite.h"

#define NO_SOCKETS "a WASI module has no sockets"

/* Without --force-interpreter, WasmEdge would run the native code that a module can carry in a section. */
static const struct wall_engine engines[] = {
	{ .program = "wasmedge", .package = "wasmedge", .options = "run --force-interpreter" },
	{ 0 },
};

static const struct wall_setting settings[] = {
	{ .key = "network", .how = NO_SOCKETS, .only = "none" },
	{ .key = "allow-hosts", .how = NO_SOCKETS, .only = "none" },
	{ .key = "inbound", .how = NO_SOCKETS, .only = "none" },
	{ .key = "proxy", .how = NO_SOCKETS, .only = "none" },
	{ .key = "secrets", .how = NO_SOCKETS, .only = "none" },
	{ .key = "rootfs" },
	{ .key = "scratch" },
	{ .key = "scratch-exec", .how = "a module there is refused as the program" },
	{ .key = "disk" },
	{ .key = "pids", .how = "the cgroup, or RLIMIT_NPROC; the engine's threads count" },
	{ .key = "memory", .how = "the cgroup; the engine and a copy of the module count" },
	{ .key = "cpus" },
	{ .key = "limits" },
	{ .key = "timeout" },
	{ .key = "cpu-time" },
	{ .key = "max-output" },
	{ .key = "user", .how = "the engine runs as that user" },
	{ .key = "userns" },
	{ .key = "isolation" },
	{ .key = "isolation-engine",
	  .how = "it is bound read-only, with its libraries, in a root of its own" },
	{ .key = "vm-kernel" },
	{ .key = "vm-accel" },
	{ .key = "capabilities", .how = "the engine's capability sets" },
	{ .key = "seccomp", .how = "a seccomp filter on the engine" },
	{ .key = "allow-syscalls", .how = "a seccomp filter on the engine" },
	{ .key = "allow-devices", .how = "WASI has no calls that drive a device", .only = "none" },
	{ .key = "allow-mounts" },
	{ .key = "hide" },
	{ .key = "deny-patterns" },
	{ .key = "volume-owner" },
	{ .key = "audit" },
	{ .key = "overridable" },
	{ 0 },
};

static void add_engine_file(struct rewrite *rewrite, const char *destination, const char *source)
{
	LIST_APPEND(rewrite->policy.engine_files,
		    (struct oci_mount){ .destination = text_format(WASM_ROOT "%s", destination),
					.type = "bind",
					.source = source,
					.options = strings_split("bind ro nosuid nodev", " ") });
}

static void rewrite_wasm(struct rewrite *rewrite)
{
	const struct engine_facts *engine = &rewrite->facts->engine;

	if (rewrite->policy.box.directory)
		refuse(rewrite, "isolation",
		       "a box under the isolation \"wasm\": its commands would be native programs; run the "
		       "module with `agentbox sandbox`, or choose another \"isolation\"");
	if (rewrite->config.hooks.start_container.count > 0)
		refuse(rewrite, "isolation",
		       "a startContainer hook under the isolation \"wasm\": it would be a native program of "
		       "the "
		       "image's; remove it, or choose another \"isolation\"");
	add_engine_file(rewrite, WASM_ENGINE, engine->path);
	if (engine->loader)
		add_engine_file(rewrite, WASM_LOADER, engine->loader);
	FOR_EACH (library, engine->libraries)
		add_engine_file(rewrite, text_format(WASM_LIBRARIES "/%s", library->key), library->value);
	rewrite->policy.holds_pod = is_pause_container(rewrite);
	changed(rewrite, "isolation", "runs %s, and covers /proc",
		rewrite->policy.holds_pod ? "a module that sleeps in place of the pod's pause program"
					  : "the program as a WebAssembly module");
}

const struct wall wall_wasm = {
	.name = "wasm",
	.summary = "a WebAssembly engine runs the program, which must be a WASI module",
	.engines = engines,
	.settings = settings,
	.needs_libraries = true,
	.rewrite = rewrite_wasm,
};

int wasm_command(const struct wasm_launch *launch, oci_strings *args, struct error *err)
{
	const struct wall_engine *engine = wall_engine_at(&wall_wasm, launch->engine);
	const char *loader = launch->has_loader ? WASM_LOADER " --library-path " WASM_LIBRARIES : "";

	if (!engine)
		return fail(err, ENOEXEC, "the container's engine %s needs a newer agentbox", launch->engine);
	*args = strings_split(text_format("%s " WASM_ENGINE " %s", loader, engine->options), " ");
	FOR_EACH (variable, launch->env)
		LIST_APPEND(*args, text_format("--env=%s", *variable));
	FOR_EACH (directory, launch->directories) {
		const char *name = directory->key, *path = directory->value;

		if (strchr(name, ':') || strchr(path, ':'))
			return fail(err, EINVAL,
				    "the WebAssembly engine cannot be given the directory \"%.200s\", whose "
				    "path has a colon; rename it",
				    strchr(name, ':') ? name : path);
		LIST_APPEND(*args, text_format("--dir=%s:" WASM_CONTAINER "%s", name, path));
	}
	/* Nothing after this is read as an option. */
	LIST_APPEND(*args, "--");
	LIST_APPEND(*args, launch->module);
	FOR_EACH (argument, launch->args)
		LIST_APPEND(*args, *argument);
	return 0;
}
