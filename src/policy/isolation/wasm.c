/* WebAssembly: the program is a WASI module. */
#include "policy/isolation/walls.h"
#include "policy/profile/rewrite.h"

static const struct wall_engine engines[] = {
	{ .program = "wasmer", .package = "wasmer" },
	{ 0 },
};

static const struct wall_setting settings[] = {
	{ .key = "isolation" },
	{ .key = "isolation-engine", .how = "it names wasmer" },
	{ 0 },
};

static void rewrite_wasm(struct rewrite *rewrite)
{
	refuse(rewrite, "isolation", "\"wasm\": this build cannot run it; choose another \"isolation\"");
}

const struct wall wall_wasm = {
	.name = "wasm",
	.summary = "a WebAssembly engine runs the program, which must be a WASI module",
	.engines = engines,
	.settings = settings,
	.rewrite = rewrite_wasm,
};
