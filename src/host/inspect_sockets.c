/* Where engines and systemd listen. Whoever can connect to one of these sockets commands the host. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"
#include "base/text.h"
#include "host/inspect_steps.h"

/* Their directories count even while the socket is absent, since it appears when its daemon starts. */
static const char *const system_sockets[] = {
	"/run/docker.sock",
	"/run/buildkit/buildkitd.sock",
	"/run/containerd/containerd.sock",
	"/run/crio/crio.sock",
	"/run/dbus/system_bus_socket",
	"/run/docker/containerd/containerd.sock",
	"/run/k3s/containerd/containerd.sock",
	"/run/libvirt/libvirt-sock",
	"/run/podman/podman.sock",
	"/run/systemd/private",
};

/* In each user's runtime directory. */
static const char *const user_sockets[] = {
	"bus",
	"docker.sock",
	"buildkit/buildkitd.sock",
	"docker/containerd/containerd.sock",
	"containerd/containerd.sock",
	"podman/podman.sock",
	"systemd/private",
};

/* These lie among ordinary files, so their directories count only while the socket is there. */
static const char *const scattered_sockets[] = {
	"/var/lib/incus/unix.socket",
	"/var/lib/lxd/unix.socket",
	"/var/snap/lxd/common/lxd/unix.socket",
	"/var/snap/microk8s/common/run/containerd.sock",
};

static const struct socket_place *place_at(socket_places *places, const char *path, const char *socket)
{
	struct socket_place added = { .path = path, .socket = socket };
	struct stat status;

	FOR_EACH (place, *places)
		if (text_equal(place->path, path))
			return place;
	if (stat(path, &status) == 0)
		added.id = (struct file_id){ .device = status.st_dev, .inode = status.st_ino };
	LIST_APPEND(*places, added);
	return &places->items[places->count - 1];
}

static void add_way_to(socket_places *places, const char *socket)
{
	for (const char *slash = socket; (slash = strchr(slash + 1, '/'));)
		if (place_at(places, text_copy_part(socket, (size_t)(slash - socket)), socket)->id.inode == 0)
			return;
	place_at(places, socket, socket);
}

static void add_if_present(socket_places *places, const char *socket)
{
	const char *real = access(socket, F_OK) == 0 ? path_real(socket) : NULL;

	if (real)
		add_way_to(places, real);
}

socket_places inspect_socket_places(void)
{
	const char *own = getenv("XDG_RUNTIME_DIR");
	socket_places places = { 0 };
	oci_strings users = { 0 };

	FOR_EACH_IN_ARRAY (socket, system_sockets)
		add_way_to(&places, *socket);
	FOR_EACH_IN_ARRAY (socket, scattered_sockets)
		add_if_present(&places, *socket);
	if (directory_list(AT_FDCWD, "/run/user", &users) == 0)
		place_at(&places, "/run/user", "/run/user/UID/bus");
	FOR_EACH_IN_ARRAY (socket, user_sockets) {
		FOR_EACH (user, users)
			add_way_to(&places, text_format("/run/user/%s/%s", *user, *socket));
		if (text_after(own, "/") && !text_after(own, "/run/user/"))
			add_if_present(&places, text_format("%s/%s", own, *socket));
	}
	return places;
}

const char *inspect_socket_in(int directory)
{
	static const char *const names[] = { "containerd.sock", "crio.sock", "docker.sock", "podman.sock" };
	struct stat status;

	FOR_EACH_IN_ARRAY (name, names)
		if (fstatat(directory, *name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISSOCK(status.st_mode))
			return *name;
	return NULL;
}
