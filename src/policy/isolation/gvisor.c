/* gVisor: a kernel in user space. */
#include "policy/isolation/walls.h"
#include "policy/profile/rewrite.h"

static const struct wall_engine engines[] = {
	{ .program = "runsc", .package = "runsc" },
	{ 0 },
};

static const struct wall_setting settings[] = {
	{ .key = "isolation" },
	{ .key = "isolation-engine", .how = "it names runsc" },
	{ 0 },
};

static void rewrite_gvisor(struct rewrite *rewrite)
{
	refuse(rewrite, "isolation", "\"gvisor\": this build cannot run it; choose another \"isolation\"");
}

const struct wall wall_gvisor = {
	.name = "gvisor",
	.summary = "gVisor's kernel answers the system calls",
	.engines = engines,
	.settings = settings,
	.rewrite = rewrite_gvisor,
};
