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

int shortage_only(int result)
{
	return result == -ENOMEM || result == -EMFILE || result == -ENFILE ? result : 0;
}

/* Returns whether it exists. */
static int add_place(socket_places *places, const char *path, const char *socket)
{
	struct socket_place added = { .path = path, .socket = socket };
	struct stat status;

	FOR_EACH (place, *places)
		if (text_equal(place->path, path))
			return place->id.inode != 0;
	if (stat(path, &status) == 0)
		added.id = (struct file_id){ .device = status.st_dev, .inode = status.st_ino };
	else
		TRY(shortage_only(negative_errno()));
	LIST_APPEND(*places, added);
	return added.id.inode != 0;
}

static int add_way_to(socket_places *places, const char *socket)
{
	int exists = 1;

	for (const char *end = socket; *end && exists > 0;) {
		end = strchrnul(end + 1, '/');
		exists = add_place(places, text_copy_part(socket, (size_t)(end - socket)), socket);
	}
	return exists < 0 ? exists : 0;
}

static int add_if_present(socket_places *places, const char *socket)
{
	const char *real = access(socket, F_OK) == 0 ? path_real(socket) : NULL;

	return real ? add_way_to(places, real) : shortage_only(negative_errno());
}

int inspect_socket_places(socket_places *places)
{
	const char *own = getenv("XDG_RUNTIME_DIR");
	oci_strings users = { 0 };

	FOR_EACH_IN_ARRAY (socket, system_sockets)
		TRY(add_way_to(places, *socket));
	FOR_EACH_IN_ARRAY (socket, scattered_sockets)
		TRY(add_if_present(places, *socket));

	int listed = directory_list(AT_FDCWD, "/run/user", &users);

	TRY(listed < 0 ? shortage_only(listed) : add_place(places, "/run/user", "/run/user/UID/bus"));
	FOR_EACH_IN_ARRAY (socket, user_sockets) {
		FOR_EACH (user, users)
			TRY(add_way_to(places, text_format("/run/user/%s/%s", *user, *socket)));
		if (text_after(own, "/") && !text_after(own, "/run/user/"))
			TRY(add_if_present(places, text_format("%s/%s", own, *socket)));
	}
	return 0;
}

int inspect_socket_in(int directory, const char **found)
{
	static const char *const names[] = { "containerd.sock", "crio.sock", "docker.sock", "podman.sock" };
	struct stat status;

	*found = NULL;
	FOR_EACH_IN_ARRAY (name, names) {
		if (fstatat(directory, *name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			TRY(shortage_only(negative_errno()));
		else if (S_ISSOCK(status.st_mode) && !*found)
			*found = *name;
	}
	return 0;
}
