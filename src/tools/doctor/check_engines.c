/* Checks which engines have agentbox registered: those for which `install` would have nothing to do. */
#include "base/text.h"
#include "host/host.h"
#include "tools/doctor/doctor.h"
#include "tools/install/install.h"

static const struct known_engine {
	const char *name, *program;
	bool per_user;
} engines[] = {
	{ "docker", "dockerd" },
	{ "podman", "podman", true },
	{ "containerd", "containerd" },
	{ "crio", "crio" },
};

static void examine_engine(struct examination *examination, const struct known_engine *engine)
{
	const char *command =
		text_format("%sagentbox install %s", host_rootless() && !engine->per_user ? "as root: " : "",
			    engine->name);
	struct installation adding = { .binary = examination->runtime }, removing = adding;
	struct error err;

	if (!program_on_path(engine->program))
		finding_add(examination, engine->name, VERDICT_OK, "not installed", NULL);
	else if (install_plan(engine->name, false, &adding, &err) < 0)
		finding_add(examination, engine->name, VERDICT_WARNING, err.message,
			    text_format("mend that, then %s", command));
	else if (adding.edits.count == 0 && adding.links.count == 0)
		finding_add(examination, engine->name, VERDICT_OK, "its configuration names agentbox", NULL);
	else if (install_plan(engine->name, true, &removing, &err) < 0 || removing.edits.count > 0)
		finding_add(examination, engine->name, VERDICT_WARNING,
			    "its configuration names another agentbox binary, or other profiles", command);
	else
		finding_add(examination, engine->name, VERDICT_WARNING,
			    "its configuration does not name agentbox", command);
}

void examine_engines(struct examination *examination)
{
	FOR_EACH_IN_ARRAY (engine, engines)
		examine_engine(examination, engine);
}
