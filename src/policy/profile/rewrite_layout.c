/* The layout that `sandbox` asks for, and links that would lead a mount astray. */
#include "policy/profile/rewrite.h"

#include "policy/config/mount_options.h"

void rewrite_layout(struct rewrite *rewrite)
{
	const struct layout *layout = rewrite->facts->caller.layout;

	if (!layout)
		return;
	rewrite->policy.sandbox = true;
	rewrite->policy.root = layout->root;
	FOR_EACH (link, layout->links)
		refuse(rewrite, NULL,
		       "--%s %.300s: an earlier command may have left that link in the workspace; name "
		       "%.300s "
		       "if you mean it",
		       link->option, link->given, link->target);
	if (layout->linked_git)
		refuse(rewrite, NULL,
		       "the workspace: %.500s is a link, which the command could replace; pass --rw .git to "
		       "accept the risk",
		       layout->linked_git);
	changed(rewrite, NULL, "runs the command as a child of agentbox's init, which is process 1");
}

static bool any_within(oci_strings paths, const char *directory)
{
	FOR_EACH (path, paths)
		if (path_within(path_clean(*path), directory))
			return true;
	return false;
}

static bool is_readonly(const struct oci_mount *mount)
{
	struct mount_options options;

	mount_options_parse(mount, &options);
	return mount_options_readonly(&options);
}

bool mount_has_protected_parts(const struct oci_config *config, size_t index)
{
	const struct oci_mount *mounts = config->mounts.items;
	const char *destination = path_clean(mounts[index].destination);

	if (!is_readonly(&mounts[index]))
		for (size_t later = index + 1; later < config->mounts.count; later++)
			if (path_within(path_clean(mounts[later].destination), destination) &&
			    is_readonly(&mounts[later]))
				return true;
	return any_within(config->linux_.masked_paths, destination) ||
	       any_within(config->linux_.readonly_paths, destination);
}

static bool has_link_on_the_way(const struct rewrite *rewrite, size_t index)
{
	const char *destination = path_clean(rewrite->config.mounts.items[index].destination);
	const struct source_facts *source = &rewrite->facts->sources[index];

	FOR_EACH (file, rewrite->policy.root.files)
		if (file->link && source->id.inode && path_within(destination, file->path))
			return true;
	/* The scratch space hides what the image has there. */
	FOR_EACH (directory, rewrite->policy.scratch.directories)
		if (source->link_on_the_way == LINK_IN_IMAGE && path_within(destination, *directory))
			return false;
	return source->link_on_the_way != LINK_NONE;
}

/* A mount can cover the link that led to it. Its masks and read-only parts would then miss it. */
void judge_mount_points(struct rewrite *rewrite)
{
	const struct oci_config *config = &rewrite->config;

	for (size_t i = 0; i < config->mounts.count; i++)
		if (has_link_on_the_way(rewrite, i) && mount_has_protected_parts(config, i))
			refuse(rewrite, NULL,
			       "the mount at %.200s: parts of it are protected, and the way there has a "
			       "link; "
			       "mount it where the link leads",
			       config->mounts.items[i].destination);
}
