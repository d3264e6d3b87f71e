#include "tools/install/install.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "host/profile_files.h"
#include "host/wall_engines.h"
#include "sys/file.h"
#include "tools/install/engines.h"

const struct engine engines[] = {
	{ .name = "docker", .program = "dockerd", .plan = plan_docker, .reload = "systemctl reload docker" },
	{ .name = "podman", .program = "podman", .plan = plan_podman, .per_user = true },
	{ .name = "containerd",
	  .program = "containerd",
	  .plan = plan_containerd,
	  .reload = "systemctl restart containerd" },
	{ .name = "crio", .program = "crio", .plan = plan_crio, .reload = "systemctl restart crio" },
	{ 0 },
};

int engine_find(const char *name, const struct engine **engine, struct error *err)
{
	for (*engine = engines; (*engine)->name; ++*engine)
		if (text_equal((*engine)->name, name))
			return 0;
	return fail(err, EINVAL, "unknown engine \"%s\": choose docker, podman, containerd or crio", name);
}

const struct runtime *runtime_named(const struct installation *plan, const char *name)
{
	FOR_EACH (runtime, plan->runtimes)
		if (text_equal(runtime->name, name))
			return runtime;
	return NULL;
}

bool is_our_name(const struct installation *plan, const char *name)
{
	return name && (text_equal(name, "agentbox") || text_after(name, "agentbox-")) &&
	       !strings_contain(plan->unhardened, name);
}

int check_default_stays(const struct installation *plan, const char *path, const char *key, const char *name,
			struct error *err)
{
	if (is_our_name(plan, name) && !runtime_named(plan, name))
		return fail(err, EBUSY,
			    "%s: %s is \"%s\", which this would remove; choose another default first", path,
			    key, name);
	return 0;
}

int user_config_directory(const char **path, struct error *err)
{
	const char *base = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");

	if (text_after(base, "/"))
		*path = base;
	else if (text_after(home, "/"))
		*path = text_format("%s/.config", home);
	else
		return fail(err, ENOENT, "cannot find your configuration: set HOME or XDG_CONFIG_HOME");
	return 0;
}

bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* A link that came with the binary serves. Ours go elsewhere, as its directory may be a package's. */
static void add_runtime(struct installation *plan, const char *name, const char *binary)
{
	const char *path = text_format("%.*s/%s", (int)(strrchr(binary, '/') - binary), binary, name);

	if (!same_file(path, binary)) {
		path = text_format("%s/%s", plan->link_directory, name);
		if (!same_file(path, binary))
			LIST_APPEND(plan->links, (struct link_change){ .path = path, .target = binary });
	}
	LIST_APPEND(plan->runtimes, (struct runtime){ .name = name, .path = path });
}

/* Notes why, if this host cannot. */
static bool can_run(struct installation *plan, const char *name, const struct profile *profile)
{
	struct engine_facts engine;
	struct error problem;

	if (wall_name_warning(profile))
		LIST_APPEND(plan->notes, text_format("Note that %s.", wall_name_warning(profile)));
	if (wall_check(&profile->settings, &engine, &problem) == 0)
		return true;
	LIST_APPEND(plan->notes, text_format("Left out %s: %s.", name, problem.message));
	return false;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct runtime *)a)->name, ((const struct runtime *)b)->name);
}

static int choose_runtimes(struct installation *plan, bool remove, struct error *err)
{
	oci_strings profiles;
	const struct profile *added = plan->new_profile;

	TRY(profile_list_names(&profiles, err));
	if (added && !strings_contain(profiles, added->name))
		LIST_APPEND(profiles, added->name);
	FOR_EACH (choice, profiles) {
		bool is_default = text_equal(*choice, "agent");
		const char *name = is_default ? "agentbox" : text_format("agentbox-%s", *choice);
		bool is_added = added && text_equal(*choice, added->name);
		struct profile profile = is_added ? *added : (struct profile){ 0 };
		int result = is_added ? 0 : profile_load(*choice, &profile, err);

		if (result < 0 && !remove)
			return result;
		if (result == 0 && !profile.hardened && !is_default)
			LIST_APPEND(plan->unhardened, name);
		else if (!remove && can_run(plan, name, &profile))
			add_runtime(plan, name, plan->binary);
	}
	/* So that `profile create` and `install` write the same text. */
	if (plan->runtimes.items)
		qsort(plan->runtimes.items, plan->runtimes.count, sizeof(struct runtime), by_name);
	FOR_EACH (runtime, plan->runtimes)
		if (!text_is_utf8(runtime->path))
			return fail(err, EILSEQ,
				    "an engine's configuration cannot name %s, which is not UTF-8; move it",
				    runtime->path);
	return 0;
}

static void drop_unused_links(struct installation *plan)
{
	oci_strings names;

	if (directory_list(AT_FDCWD, plan->link_directory, &names) < 0)
		return;
	FOR_EACH (name, names) {
		const char *path = text_format("%s/%s", plan->link_directory, *name), *target;
		const struct runtime *runtime = runtime_named(plan, *name);

		if (is_our_name(plan, *name) && !(runtime && text_equal(runtime->path, path)) &&
		    link_read(AT_FDCWD, path, &target) == 0)
			LIST_APPEND(plan->links, (struct link_change){ path, NULL });
	}
}

int install_choose(const struct engine *engine, bool remove, struct installation *plan, struct error *err)
{
	const char *base = "/etc";

	if (engine->per_user && host_rootless())
		TRY(user_config_directory(&base, err));
	plan->engine = engine;
	plan->link_directory = text_format("%s/agentbox/links/%s", base, engine->name);
	return choose_runtimes(plan, remove, err);
}

int install_plan(const struct engine *engine, bool remove, struct installation *plan, struct error *err)
{
	TRY(install_choose(engine, remove, plan, err));
	drop_unused_links(plan);
	return engine->plan(plan, err);
}

void note_found_runtime(struct installation *plan, const char *name, const char *path)
{
	if (path && is_our_name(plan, name) && (!plan->found_binary || text_equal(name, "agentbox")))
		plan->found_binary = path;
}

/* A plan to remove reads the same files, and works whatever state the profiles are in. */
int install_find_binary(const struct engine *engine, const char **binary, struct error *err)
{
	struct installation plan = { 0 };
	int result = install_plan(engine, true, &plan, err);

	*binary = plan.found_binary;
	return *binary ? 0 : result;
}
