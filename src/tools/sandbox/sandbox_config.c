#include "tools/sandbox/sandbox_config.h"

#include "base/list.h"
#include "host/host.h"
#include "host/secret_sources.h"
#include "policy/config/defaults.h"
#include "tools/image/image.h"

void sandbox_config_warn(struct sandbox_config *made, const char *kind, const char *text)
{
	FOR_EACH (warning, made->warnings)
		if (text_equal(warning->text, text))
			return;
	LIST_APPEND(made->warnings, (struct warning){ .kind = kind, .text = text });
}

static void remove_network_namespace(struct oci_config *config)
{
	size_t kept = 0;

	FOR_EACH (entry, config->linux_.namespaces)
		if (!text_equal(entry->type, "network"))
			config->linux_.namespaces.items[kept++] = *entry;
	config->linux_.namespaces.count = kept;
}

bool sandbox_user_is_chosen(const struct sandbox_options *options)
{
	return options->profile->settings.user.set && strings_contain(options->profile->annotated, "user");
}

/* A profile's `user` only replaces root. An ordinary user has one id, which is mapped to the result. */
static struct oci_user choose_user(const struct sandbox_options *options)
{
	const struct image_defaults *image = options->image_defaults;
	struct oci_user user = image ? image->user : (struct oci_user){ 0 };

	user.set = true;
	user.umask = OCI_UINT(options->umask);
	if (geteuid() == 0)
		return user;
	user.additional_gids = (oci_ids){ 0 };
	if (image || sandbox_user_is_chosen(options))
		return profile_final_user(options->profile, &user);
	user.uid = geteuid();
	user.gid = getegid();
	return user;
}

static struct oci_config start_config(const struct sandbox_options *options)
{
	const struct settings *settings = &options->profile->settings;
	struct oci_config config = config_default();

	config.hostname = "sandbox";
	config.root.readonly = false; /* the profile decides; the image is never written to in any case */
	config.process = (struct oci_process){
		.set = true,
		.args = options->command,
		.capabilities = { .set = true,
				  .bounding = settings->capabilities,
				  .effective = settings->capabilities,
				  .permitted = settings->capabilities },
	};
	FOR_EACH (mount, config.mounts)
		if (text_equal(mount->destination, "/dev/shm"))
			mount->options = strings_split("nosuid noexec nodev mode=1777 size=512m", " ");
	if (geteuid() != 0)
		config_make_rootless(&config, geteuid(), getegid());
	else if (!host_maps_group(TTY_GROUP))
		config_drop_tty_group(&config);
	config.process.user = choose_user(options);
	FOR_EACH (mapping, config.linux_.uid_mappings)
		mapping->container_id = config.process.user.uid;
	FOR_EACH (mapping, config.linux_.gid_mappings)
		mapping->container_id = config.process.user.gid;
	if (settings->network == NETWORK_ENGINE)
		remove_network_namespace(&config);
	return config;
}

static void add_accounts(struct root_recipe *root, const struct oci_user *user)
{
	const char *passwd = "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n";
	const char *group = "root:x:0:\nnogroup:x:65534:\n";

	if (user->uid != 0)
		passwd = text_format("%ssandbox:x:%u:%u::/tmp:/bin/sh\n", passwd, user->uid, user->gid);
	if (user->gid != 0)
		group = text_format("%ssandbox:x:%u:\n", group, user->gid);
	LIST_APPEND(root->files, (struct root_file){ .path = "/etc/passwd", .text = passwd });
	LIST_APPEND(root->files, (struct root_file){ .path = "/etc/group", .text = group });
}

struct oci_mount share_to_mount(const struct share *share)
{
	return (struct oci_mount){ .destination = share->destination,
				   .type = "bind",
				   .source = share->source,
				   .options = strings_split(share->writable ? "rbind" : "rbind rro", " ") };
}

static void add_view(const struct sandbox_options *options, struct sandbox_config *made)
{
	const char *images_cwd = options->image_defaults ? options->image_defaults->cwd : NULL;
	struct oci_config *config = &made->config;

	made->layout.root = made->view.root;
	config->process.cwd = made->view.workspace.destination ?: images_cwd ?: "/tmp";
	FOR_EACH (share, made->view.shares)
		LIST_APPEND(config->mounts, share_to_mount(share));
	LIST_UNSHARE(config->linux_.masked_paths);
	FOR_EACH (path, made->view.masks)
		LIST_APPEND(config->linux_.masked_paths, *path);
}

int sandbox_config_make(const struct sandbox_options *options, struct sandbox_config *made, struct error *err)
{
	struct view *view = &made->view;

	*made = (struct sandbox_config){ .config = start_config(options) };
	/* An empty root is mounted on the state directory, which the profile keeps out of every volume. */
	view->root.kind = options->image ? ROOT_OVERLAY : ROOT_EMPTY;
	TRY(path_from_cwd(options->image ?: options->state_root, &made->config.root.path, err));
	if (options->image && options->tools)
		return fail(err, EINVAL,
			    "--tools: the host's toolchains need the host's libraries, so it does "
			    "not go with --image");
	if (options->image) {
		if (!(view->image = path_real(options->image)))
			return fail_errno(err, "--image %s", options->image);
	} else {
		add_accounts(&view->root, &made->config.process.user);
		TRY(share_system(view, options->profile->settings.network == NETWORK_ENGINE, err));
	}
	TRY(share_options(options, made, err));
	if (options->tools)
		share_toolchains(options, made);
	TRY(hide_paths(options, made, err));
	add_view(options, made);
	TRY(secrets_locate(options->profile->settings.secrets, (secret_list){ 0 }, true,
			   &made->layout.secrets, err));
	return set_environment(options, made, err);
}
