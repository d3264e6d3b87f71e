#include "tools/install/install.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "host/profile_files.h"
#include "sys/file.h"
#include "tools/install/engines.h"

static const struct engine {
	const char *name;
	int (*plan)(struct installation *plan, struct error *err);
	const char *reload;
	bool per_user; /* anyone but root installs it for themselves */
} engines[] = {
	{ "docker", plan_docker, "systemctl reload docker" },
	{ "podman", plan_podman, NULL, true },
	{ "containerd", plan_containerd, "systemctl restart containerd" },
	{ "crio", plan_crio, "systemctl restart crio" },
};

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

static bool same_file(const char *a, const char *b)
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

static int choose_runtimes(struct installation *plan, bool remove, struct error *err)
{
	oci_strings profiles;

	TRY(profile_list_names(&profiles, err));
	FOR_EACH (choice, profiles) {
		bool is_default = text_equal(*choice, "agent");
		const char *name = is_default ? "agentbox" : text_format("agentbox-%s", *choice);
		struct profile profile;
		int result = profile_load(*choice, &profile, err);

		if (result < 0 && !remove)
			return result;
		if (result == 0 && !profile.hardened && !is_default)
			LIST_APPEND(plan->unhardened, name);
		else if (!remove)
			add_runtime(plan, name, plan->binary);
	}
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

int install_plan(const char *engine_name, bool remove, struct installation *plan, struct error *err)
{
	FOR_EACH_IN_ARRAY (engine, engines) {
		const char *base = "/etc";

		if (!text_equal(engine->name, engine_name))
			continue;
		if (engine->per_user && host_rootless())
			TRY(user_config_directory(&base, err));
		plan->link_directory = text_format("%s/agentbox/links/%s", base, engine->name);
		plan->reload = engine->reload;
		TRY(choose_runtimes(plan, remove, err));
		drop_unused_links(plan);
		return engine->plan(plan, err);
	}
	return fail(err, EINVAL, "unknown engine \"%s\": choose docker, podman, containerd or crio",
		    engine_name);
}

static int change_link(const struct installation *plan, const struct link_change *link, struct error *err)
{
	int result = link->target ? directory_make_all(plan->link_directory, 0755) : 0;

	if (result == 0 && unlink(link->path) < 0 && errno != ENOENT)
		result = negative_errno();
	if (result == 0 && link->target && symlink(link->target, link->path) < 0)
		result = negative_errno();
	return result < 0 ? fail_code(err, result, "cannot change the link %s", link->path) : 0;
}

/* In this order, so that a config never names a link that is not there. */
static int apply_all(const struct installation *plan, struct error *err)
{
	FOR_EACH (link, plan->links)
		if (link->target)
			TRY(change_link(plan, link, err));
	FOR_EACH (edit, plan->edits)
		TRY(config_apply(edit, err));
	FOR_EACH (link, plan->links)
		if (!link->target)
			TRY(change_link(plan, link, err));
	rmdir(plan->link_directory); /* only if that emptied it */
	return 0;
}

int install_apply(const struct installation *plan, struct error *err)
{
	/* Rootless engines must be able to read what root installs. */
	mode_t saved_mask = umask(022);
	int result = apply_all(plan, err);

	umask(saved_mask);
	if (result == -EACCES && host_rootless())
		return fail(err, EACCES, "%s; run this as root", text_copy(err->message));
	return result;
}
