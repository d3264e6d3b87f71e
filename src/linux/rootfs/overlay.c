#include "linux/rootfs/rootfs_steps.h"

#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/procfs.h"

void upper_close(struct upper *upper)
{
	fd_close(&upper->dir);
	fd_close(&upper->work);
}

/*
 * An overlay's top directory shows the owner and mode of the upper one. Write permission for the owner is
 * added, because the top of Podman's roots lacks it.
 */
int upper_take_after(int parent, const char *name, int model, mode_t mode, struct error *err)
{
	struct stat image;

	if (fstat(model, &image) < 0 ||
	    (fchownat(parent, name, image.st_uid, image.st_gid, 0) < 0 && errno != EINVAL &&
	     errno != EOVERFLOW) ||
	    fchmodat(parent, name, mode ?: (image.st_mode & ALLPERMS) | S_IWUSR, 0) < 0)
		return fail_errno(err, "cannot copy its owner and mode");
	return 0;
}

int overlay_make(const struct rootfs *rootfs, int lower, const struct upper *upper, uint64_t attributes,
		 int *tree, struct error *err)
{
	oci_strings parameters =
		STRINGS(text_format("lowerdir=%d", lower), text_format("upperdir=%d", upper->dir),
			text_format("workdir=%d", upper->work));
	int result = procfs_enter_fd_directory();

	if (result < 0)
		return fail_code(err, result, "cannot name its layers");
	if (rootfs->plan->in_user_namespace)
		LIST_APPEND(parameters, "userxattr");
	/* A box's upper layers are a stored format, so the kernel's defaults must not choose what is in them.
	 */
	if (upper->lasts) {
		LIST_APPEND(parameters, "index=off");
		LIST_APPEND(parameters, "metacopy=off");
		if (!rootfs->plan->in_user_namespace)
			LIST_APPEND(parameters, "redirect_dir=on");
	}
	return mount_new("overlay", rootfs->scratch_name, mount_with_label(rootfs, parameters), attributes,
			 tree, err);
}
