/* The steps behind rootfs.h. */
#pragma once

#include "base/text.h"
#include "linux/rootfs/rootfs.h"

#define ATTRIBUTES_INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

/* mount.c: the primitives. Those without a `struct error` return a descriptor, 0 or a negative errno. */

/* A new filesystem, detached. Parameters are KEY or KEY=VALUE. */
_must_check_ int mount_new(const char *type, const char *source, oci_strings parameters, uint64_t attributes,
			   int *tree, struct error *err);
_must_check_ int mount_reconfigure(int mount, oci_strings parameters, struct error *err);
_must_check_ int mount_clone(int source, bool recursive);
_must_check_ int mount_change(int mount, struct mount_attributes attributes, bool recursive);
_must_check_ int mount_propagate(int mount, uint32_t flags);
/* Opens the mount point for a mount of `type`, and creates it if need be. `kind` is S_IFDIR or S_IFREG. */
_must_check_ int mount_open_target(const struct rootfs *rootfs, const char *path, const char *type,
				   mode_t kind, int *target, struct error *err);
/* Whether that failed because the root cannot be changed. */
bool mount_point_is_impossible(int result);
_must_check_ int mount_attach(int tree, int target, struct error *err);
/* Clones `source`, sets attributes while it is detached, and attaches it. */
_must_check_ int mount_bind(int source, int target, uint64_t attributes, struct error *err);
/* Adds the SELinux context, if there is one. */
oci_strings mount_with_label(const struct rootfs *rootfs, oci_strings parameters);
bool mount_is_root(const struct rootfs *rootfs, int fd);

/* A detached copy of the source, from the runtime if need be. */
_must_check_ int bind_take_source(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
				  struct error *err);
_must_check_ int bind_mount(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
			    struct error *err);
/* Binds the host's directory in place of a filesystem that a user namespace may not mount. */
_must_check_ int bind_host_directory(const char *path, const struct mount_plan *mount, int *tree,
				     struct error *err);
_must_check_ int bind_remount(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
			      struct error *err);
/* seal.c: keeps the mount's pins from being renamed. `tree` is attached, and may be replaced. */
_must_check_ int mount_pin(struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
			   struct error *err);
_must_check_ int filesystem_mount(struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
				  struct error *err);
_must_check_ int cgroup_view_mount(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
				   struct error *err);
_must_check_ int directory_copy(int from, int to, bool crosses_mounts);

_must_check_ int devices_populate(const struct rootfs *rootfs, struct error *err);
/* Opens the container's /dev/null with O_PATH. -ENODEV if it is not the null device. */
_must_check_ int device_open_null(const struct rootfs *rootfs);

/* mapped_view.c */

/* A detached copy of a directory, id-mapped for `userns`. */
_must_check_ int mapped_view_make(const struct rootfs *rootfs, int directory, bool recursive, int *view,
				  struct error *err);

/* overlay.c */

/* Where changes go. */
struct upper {
	int dir, work;
	bool lasts; /* it is a box's, on disk */
};

#define UPPER_INIT ((struct upper){ .dir = -1, .work = -1 })

void upper_close(struct upper *upper);
/* Gives `name` in `parent` the owner and mode of `model`, or else `mode` if that is not 0. */
_must_check_ int upper_take_after(int parent, const char *name, int model, mode_t mode, struct error *err);
/* A detached mount that shows `lower`. */
_must_check_ int overlay_make(const struct rootfs *rootfs, int lower, const struct upper *upper,
			      uint64_t attributes, int *tree, struct error *err);

/* layers.c: a box's own files. The first three do nothing for any other container. */

_must_check_ int layers_open(struct rootfs *rootfs, struct error *err);
/* Under `userns`, once there is a scratch space: goes on through an id-mapped view of them. */
_must_check_ int layers_map(struct rootfs *rootfs, struct error *err);
/* If that mount is a layer, replaces its detached `tree` by an overlay on it. */
_must_check_ int layer_cover_bind(const struct rootfs *rootfs, const struct mount_plan *mount, int *tree,
				  struct error *err);
/* Makes it at the box's first start, as upper_take_after does. */
_must_check_ int layer_open_upper(const struct rootfs *rootfs, const char *name, int model, mode_t mode,
				  struct upper *upper, struct error *err);

/* Makes each of these paths of a mount that is, or will be, covered a mount point. */
_must_check_ int pins_make(struct rootfs *rootfs, const struct root *covered, oci_strings pins,
			   struct error *err);

/* root_pins.c: what leads to a mask or a mount through a box's own root and scratch places. */

struct root_pins {
	oci_strings paths;
	struct root covered;
};

void root_pins_close(struct root_pins *pins);
/* Before the config's mounts, and after them. */
_must_check_ int root_pins_prepare(const struct rootfs *rootfs, struct root_pins *pins, struct error *err);
_must_check_ int root_pins_make(struct rootfs *rootfs, const struct root_pins *pins, struct error *err);

/* scratch.c, in the order of use. */

struct scratch_place {
	const char *path;
	const char *layer; /* its name among a box's files; NULL if it does not last */
	mode_t mode;       /* 0 for the image's */
	bool optional;     /* done without, if the image lacks it and cannot be changed */
	int lower;         /* the image's directory; negative if it has none */
	int tree;          /* what is to be mounted there */
};
typedef OCI_LIST(struct scratch_place) scratch_places;

scratch_places scratch_places_list(const struct scratch *scratch);
void scratch_places_close(scratch_places *places);
/* While nothing covers the image, or a link with ".." in it would lead into the covering mount. */
_must_check_ int scratch_open_lowers(const struct root *image, scratch_places *places, struct error *err);
/* Attaches the profile's tmpfs at `place`, where the root will then cover it. */
_must_check_ int scratch_make(struct rootfs *rootfs, int place, struct error *err);
/* Attaches a mount in that tmpfs. Before Linux 6.15, only an attached one can be a layer, or be bound from.
 */
_must_check_ int scratch_hold(const struct rootfs *rootfs, const char *name, int tree, struct error *err);
/* Makes a detached root whose changes go to that tmpfs: an overlay on the image, or a new directory. */
_must_check_ int scratch_make_root(const struct rootfs *rootfs, const struct root *image, int *tree,
				   struct error *err);
_must_check_ int scratch_make_places(const struct rootfs *rootfs, scratch_places *places, struct error *err);
/* Leaves `target` at -1 for an optional place that cannot be made. */
_must_check_ int scratch_open_target(const struct rootfs *rootfs, const struct scratch_place *place,
				     int *target, struct error *err);
_must_check_ int scratch_attach_places(const struct rootfs *rootfs, scratch_places places, struct error *err);

/* engine_scratch.c: in the container, whose root has brought those places along. */
_must_check_ int engine_scratch_adopt(const struct rootfs *rootfs, scratch_places places, struct error *err);

/* wasm_root.c: the host's files are out of reach once the root has changed, so this keeps one for later. */
_must_check_ int wasm_root_take_file(struct rootfs *rootfs, const struct mount_plan *mount,
				     struct error *err);

/* trust_bundle.c: only with secrets. The bundle is filled after the masks, so it copies nothing hidden. */
_must_check_ int trust_mount(const struct rootfs *rootfs, int *tree, struct error *err);
_must_check_ int trust_fill(const struct rootfs *rootfs, int tree, struct error *err);
void trust_add_certificates(struct builder *bundle, const char *text);

/* Reads the original /etc/hosts. Call it before the config's mounts, so a link cannot lead into a volume. */
const char *hosts_read_original(const struct rootfs *rootfs);
/* Mounts the rewritten /etc/hosts, and an /etc/resolv.conf if the gateway answers look-ups. */
_must_check_ int hosts_mount(const struct rootfs *rootfs, const char *original, struct error *err);
const char *hosts_rewrite(const char *original, const char *hostname, bool through_gateway);
