/* The config's mounts: which may be made, and with what options. */
#include <linux/mount.h>
#include <string.h>

#include "policy/config/mount_options.h"
#include "policy/profile/quantity.h"
#include "policy/profile/rewrite.h"

/* Filesystems that reach nothing of the host's. The masks protect proc and sysfs in one place only. */
static const struct filesystem {
	const char *type;
	const char *place; /* NULL for anywhere */
	bool readonly;
} filesystems[] = {
	{ "cgroup", NULL, true }, { "cgroup2", NULL, true }, { "devpts" }, { "mqueue" },
	{ "proc", "/proc" },      { "sysfs", "/sys", true }, { "tmpfs" },
};

struct judged_mount {
	struct oci_mount *mount;
	const char *destination; /* clean */
	struct mount_options options;
	const struct source_facts *source;
	struct judged_source verdict;
};

/* What the mounts add up to. */
struct mount_tally {
	oci_strings masks, volumes, devices;
	bool shared;
	bool nodes_outside_dev; /* so any tmpfs may have to hold one */
};

static void replace_options(struct judged_mount *subject, oci_strings unwanted, const char *wanted)
{
	oci_strings options = { 0 };

	FOR_EACH (option, subject->mount->options)
		if (!strings_contain(unwanted, *option))
			LIST_APPEND(options, *option);
	LIST_APPEND(options, wanted);
	subject->mount->options = options;
	mount_options_parse(subject->mount, &subject->options);
}

/* Sets an attribute on the mount and on all below it. Returns whether that was a change. */
static bool force(struct judged_mount *subject, uint64_t attribute, const char *option, const char *opposite)
{
	if (subject->options.tree.set & attribute)
		return false;
	replace_options(subject, (oci_strings)STRINGS(opposite, text_format("r%s", opposite)), option);
	return true;
}

static bool is_shared(const struct mount_options *options)
{
	FOR_EACH (flags, options->propagation)
		if (*flags & MS_SHARED)
			return true;
	return false;
}

static const struct filesystem *find_filesystem(const char *type)
{
	FOR_EACH_IN_ARRAY (filesystem, filesystems)
		if (text_equal(filesystem->type, type))
			return filesystem;
	return NULL;
}

bool mount_type_is_harmless(const char *type, bool readonly)
{
	const struct filesystem *filesystem = find_filesystem(type);

	return filesystem && (readonly || !filesystem->readonly);
}

static void forbid_suid_and_devices(struct judged_mount *subject, bool keeps_devices,
				    struct mount_tally *tally)
{
	const struct mount_options *options = &subject->options;
	uint64_t wanted = MOUNT_ATTR_NOSUID | (keeps_devices ? 0 : MOUNT_ATTR_NODEV);
	/* Only a bind can have mounts below it. */
	uint64_t has = options->tree.set | (options->bind ? 0 : options->top.set & ~options->tree.clear);

	if ((has & wanted) == wanted)
		return;
	force(subject, MOUNT_ATTR_NOSUID, "rnosuid", "suid");
	if (keeps_devices) {
		LIST_APPEND(tally->devices, subject->destination);
		return;
	}
	force(subject, MOUNT_ATTR_NODEV, "rnodev", "dev");
	LIST_APPEND(tally->volumes, subject->destination);
}

/* Without a size in bytes, a tmpfs has the kernel's own limits on both. */
static void limit_inodes(struct rewrite *rewrite, struct judged_mount *subject)
{
	const char *size = env_get(subject->options.filesystem, "size");
	uint64_t bytes;

	if (!size || !parse_size(size, &bytes) || bytes == 0 ||
	    env_get(subject->options.filesystem, "nr_inodes"))
		return;
	replace_options(subject, (oci_strings){ 0 }, mount_inode_limit(bytes));
	changed(rewrite, NULL, "limited the number of files in %.200s, in proportion to its size",
		subject->destination);
}

static void rewrite_filesystem(struct rewrite *rewrite, struct judged_mount *subject,
			       struct mount_tally *tally)
{
	const struct filesystem *filesystem = find_filesystem(subject->mount->type);
	const char *type = subject->mount->type ?: "", *destination = subject->destination;
	const struct mount_options *options = &subject->options;

	if (!filesystem) {
		refuse(rewrite, NULL,
		       "the mount of type \"%.64s\" at %.200s: it can reach the host; mount it on the host, "
		       "and bind that",
		       type, destination);
		return;
	}
	if (filesystem->place && !text_equal(destination, filesystem->place))
		refuse(rewrite, NULL,
		       "the %s mount at %.200s: its files are masked only at %s; mount it there", type,
		       destination, filesystem->place);
	else if (filesystem->place)
		subject->mount->destination = filesystem->place; /* ".." after a link would lead elsewhere */
	if (text_equal(type, "tmpfs")) {
		forbid_suid_and_devices(subject, text_equal(destination, "/dev") || tally->nodes_outside_dev,
					tally);
		limit_inodes(rewrite, subject);
	}
	if (!filesystem->readonly || mount_options_readonly(options))
		return;
	if ((options->top.clear | options->tree.clear) & MOUNT_ATTR_RDONLY) {
		refuse(rewrite, NULL, "the writable %s mount at %.200s; mount it read-only", type,
		       destination);
		return;
	}
	replace_options(subject, (oci_strings){ 0 }, "ro");
	changed(rewrite, NULL, "made %.200s read-only", destination);
}

/* Links in the setting are not followed, or whoever could plant one would choose what it allows. */
static bool is_exempt(const struct rewrite *rewrite, const char *path)
{
	FOR_EACH (allowed, rewrite->settings->allow_mounts)
		if (path_within(path, *allowed) ||
		    (path_within(*allowed, "/var/run") && path_within(path, *allowed + strlen("/var"))))
			return true;
	return false;
}

/* Why a file must stay outside, as what it "is"; NULL if it need not. */
static const char *refusal_reason(const struct host_file *file, bool readonly)
{
	switch (file->kind) {
	case HOST_FILE_ROOT:
		return "the host's root";
	case HOST_FILE_PROC:
		return "in the host's /proc";
	case HOST_FILE_DEV:
		return "in the host's /dev";
	case HOST_FILE_SYS:
		return readonly ? NULL : text_format("in the host's %s, and writable", file->detail);
	case HOST_FILE_KERNEL:
		return text_format("in the kernel's %s filesystem", file->detail);
	case HOST_FILE_SOCKET:
		return "a Unix socket";
	case HOST_FILE_SOCKET_DIRECTORY:
		return text_format("the way to the socket %.200s", file->detail);
	case HOST_FILE_DEVICE:
	case HOST_FILE_ORDINARY:
		break;
	}
	return NULL;
}

static void refuse_bind(struct rewrite *rewrite, const struct judged_mount *subject, const char *reason,
			const char *path)
{
	refuse(rewrite, "allow-mounts",
	       "the bind mount of %.200s: %s; list %.200s in \"allow-mounts\" to accept the risk",
	       subject->mount->source, reason, text_equal(path, subject->mount->source) ? "it" : path);
}

static void mask_within(const struct judged_mount *subject, const char *host_path, struct mount_tally *tally)
{
	const char *top = subject->source->file.path;

	if (path_within(host_path, top))
		LIST_APPEND(tally->masks,
			    path_clean(text_format("%s/%s", subject->destination, host_path + strlen(top))));
}

/* Engines bind /sys, read-only, where a user namespace cannot mount its own. That brings debugfs and more. */
static void confine_sys(struct rewrite *rewrite, struct judged_mount *subject, struct mount_tally *tally)
{
	oci_strings usual = usual_masked_paths();

	if (force(subject, MOUNT_ATTR_RDONLY, "rro", "rw"))
		changed(rewrite, "allow-mounts", "made everything under %.200s read-only",
			subject->destination);
	FOR_EACH (path, usual)
		mask_within(subject, *path, tally);
	FOR_EACH (file, subject->source->below)
		if (refusal_reason(file, true) && !strings_contain(usual, file->path))
			mask_within(subject, file->path, tally);
}

static bool is_layer(const struct rewrite *rewrite, const char *destination)
{
	const struct layout *layout = rewrite->facts->caller.layout;

	if (layout)
		FOR_EACH (layer, layout->box.layers)
			if (text_equal(layer->destination, destination))
				return true;
	return false;
}

/* What a box may have of its origin: a layer, or a read-only file that lies beside one. */
static bool is_own_origin(const struct rewrite *rewrite, const struct judged_mount *subject)
{
	if (!subject->source->own.in_origins || is_layer(rewrite, subject->destination))
		return subject->source->own.in_origins;
	if (subject->source->is_directory || !(subject->options.tree.set & MOUNT_ATTR_RDONLY))
		return false;
	FOR_EACH (mount, rewrite->config.mounts)
		if (is_layer(rewrite, mount->destination) && mount->source &&
		    text_equal(path_parent(path_clean(mount->source)),
			       path_parent(subject->source->file.path)))
			return true;
	return false;
}

/* Whoever can write the state or a box's record chooses what the runtime mounts, kills, removes and runs. */
static void guard_own_files(struct rewrite *rewrite, struct judged_mount *subject, struct mount_tally *tally)
{
	static const char *const names[] = {
		[OWN_STATE] = "state", [OWN_DATA] = "boxes and images", [OWN_SECRETS] = "secrets"
	};
	const struct own_facts *own = &subject->source->own;
	const char *top = subject->source->file.path;

	if (own->inside != OWN_NONE && !is_own_origin(rewrite, subject))
		refuse_bind(rewrite, subject,
			    text_format("it leads to agentbox's own %s", names[own->inside]), top);
	subject->verdict.guarded = true;
	FOR_EACH (path, own->held)
		mask_within(subject, *path, tally);
	/* A mask cannot be renamed, as it is a mount point. What leads to it can. */
	if (subject->options.tree.set & MOUNT_ATTR_RDONLY)
		return;
	FOR_EACH (path, own->way)
		LIST_APPEND(subject->verdict.pins, path_moved(*path, top, "/"));
}

/* `box new` saved it without links. */
static void judge_saved_source(struct rewrite *rewrite, const struct judged_mount *subject)
{
	const struct layout *layout = rewrite->facts->caller.layout;
	const char *now = subject->source->file.path;

	if (layout && layout->box.directory && now && !text_equal(now, subject->mount->source))
		refuse(rewrite, NULL,
		       "the bind mount of %.200s: a link, which a command may have left, now leads from "
		       "there to "
		       "%.200s; put back what was there, or make a new box",
		       subject->mount->source, now);
}

static void judge_source(struct rewrite *rewrite, struct judged_mount *subject, struct mount_tally *tally)
{
	const struct host_file *top = &subject->source->file;
	const char *reason = refusal_reason(top, mount_options_readonly(&subject->options));

	if (reason) {
		refuse_bind(rewrite, subject, text_format("it is %s", reason), top->path);
		return;
	}
	guard_own_files(rewrite, subject, tally);
	if (is_shared(&subject->options))
		refuse_bind(rewrite, subject, "its shared propagation reaches back to the host", top->path);
	if (subject->source->brings_rootfs) {
		refuse_bind(rewrite, subject,
			    "it holds the container's own root, and would show its /proc unmasked",
			    top->path);
		return;
	}
	if (top->kind == HOST_FILE_SYS) {
		confine_sys(rewrite, subject, tally);
		return;
	}
	FOR_EACH (file, subject->source->below) {
		reason = refusal_reason(file, subject->options.tree.set & MOUNT_ATTR_RDONLY);
		if (reason && !is_exempt(rewrite, file->path)) {
			refuse_bind(rewrite, subject, text_format("it brings a mount that is %s", reason),
				    file->path);
			return;
		}
	}
}

static void protect_engine_file(struct rewrite *rewrite, struct judged_mount *subject)
{
	bool resolves_names = text_equal(subject->destination, "/etc/hosts") ||
			      text_equal(subject->destination, "/etc/resolv.conf");
	const char *setting = NULL;

	if (rewrite->settings->rootfs != ROOTFS_ENGINE &&
	    (resolves_names || text_equal(subject->destination, "/etc/hostname")))
		setting = "rootfs";
	/* The gateway reads these, so whoever wrote to them would choose where an allowed name leads. */
	else if (resolves_names && settings_reachable_hosts(rewrite->settings).count > 0)
		setting = "allow-hosts";
	if (setting && !mount_options_readonly(&subject->options) &&
	    force(subject, MOUNT_ATTR_RDONLY, "rro", "rw"))
		changed(rewrite, setting, "made %s read-only", subject->destination);
}

static void rewrite_bind(struct rewrite *rewrite, struct judged_mount *subject, struct mount_tally *tally)
{
	const struct host_file *file = &subject->source->file;
	bool keeps_devices = file->kind == HOST_FILE_DEVICE;

	judge_saved_source(rewrite, subject);
	if (subject->source->error) {
		note(rewrite, NULL, "could not judge the bind mount of %.200s: %s", subject->mount->source,
		     errno_text(subject->source->error));
	} else if (is_exempt(rewrite, file->path)) {
		tally->shared |= is_shared(&subject->options);
		keeps_devices |= file->kind == HOST_FILE_DEV;
	} else {
		judge_source(rewrite, subject, tally);
	}
	if (file->kind == HOST_FILE_DEVICE && !device_is_allowed(rewrite, file->device) &&
	    !is_exempt(rewrite, file->path))
		refuse(rewrite, "allow-devices",
		       "the bind mount of the device %.200s; list it in \"allow-devices\" to accept the risk",
		       file->path);
	protect_engine_file(rewrite, subject);
	forbid_suid_and_devices(subject, keeps_devices, tally);
}

static bool is_container_mapping(oci_id_mappings mappings, oci_id_mappings container)
{
	return mappings.count == 0 ||
	       (mappings.count == container.count &&
		memcmp(mappings.items, container.items, mappings.count * sizeof(*mappings.items)) == 0);
}

static void rewrite_mount(struct rewrite *rewrite, struct judged_mount *subject, struct mount_tally *tally)
{
	const struct oci_linux *linux_ = &rewrite->config.linux_;

	if (subject->options.remount)
		refuse(rewrite, NULL,
		       "the remount of %.200s: it could undo the profile; give the options to the first "
		       "mount",
		       subject->destination);
	else if (subject->options.bind)
		rewrite_bind(rewrite, subject, tally);
	else
		rewrite_filesystem(rewrite, subject, tally);
	if (text_equal(subject->destination, "/") && rewrite->settings->rootfs != ROOTFS_ENGINE)
		refuse(rewrite, "rootfs",
		       "a mount over the root; set \"rootfs\" to \"engine\" to accept the risk");
	if (rewrite->settings->user.set &&
	    !(is_container_mapping(subject->mount->uid_mappings, linux_->uid_mappings) &&
	      is_container_mapping(subject->mount->gid_mappings, linux_->gid_mappings)))
		refuse(rewrite, "user",
		       "the id mapping of %.200s: it can give root's files to the user; set \"user\" to "
		       "\"engine\" to accept the risk",
		       subject->destination);
}

void rewrite_mounts(struct rewrite *rewrite)
{
	struct oci_config *config = &rewrite->config;
	const char *propagation = config->linux_.rootfs_propagation;
	struct mount_tally tally = { 0 };

	FOR_EACH (node, config->linux_.devices)
		tally.nodes_outside_dev |= !path_within(path_clean(node->path), "/dev");
	LIST_UNSHARE(config->mounts);
	for (size_t i = 0; i < config->mounts.count; i++) {
		struct oci_mount *mount = &config->mounts.items[i];
		struct judged_mount subject = { .mount = mount,
						.destination = path_clean(mount->destination),
						.source = &rewrite->facts->sources[i] };

		mount_options_parse(mount, &subject.options);
		rewrite_mount(rewrite, &subject, &tally);
		subject.verdict.id = subject.source->id;
		subject.verdict.owner_as_root = rewrite_owner(rewrite, mount, subject.source);
		subject.verdict.id_mapped =
			rewrite->policy.private_users && source_needs_id_mapping(subject.source);
		LIST_APPEND(rewrite->policy.judged_sources, subject.verdict);
	}
	if (tally.volumes.count > 0)
		changed(rewrite, NULL, "added nosuid and nodev to %s", strings_join(tally.volumes, ", "));
	if (tally.devices.count > 0)
		changed(rewrite, NULL, "added nosuid to %s", strings_join(tally.devices, ", "));
	protect_paths(rewrite, &config->linux_.masked_paths, tally.masks, NULL, "masked");
	if (!text_empty(propagation) && (mount_propagation_flags(propagation) & MS_SHARED) && !tally.shared)
		refuse(rewrite, "allow-mounts",
		       "a shared rootfsPropagation: mounts would reach back to the host; list the volume "
		       "that needs it in \"allow-mounts\"");
}
