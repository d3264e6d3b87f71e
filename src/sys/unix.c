#include "sys/unix.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.h"
#include "sys/file.h"

union one_descriptor {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

static int open_socket(int dir, const char *path, int type, bool to_bind)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *slash = strrchr(path, '/');
	_cleanup_close_ int parent = -1;

	if (path[0] != '@' && slash && strlen(path) >= sizeof(address.sun_path)) {
		parent = openat(dir, text_copy_part(path, (size_t)(slash - path)), O_PATH | O_CLOEXEC);
		if (parent < 0)
			return negative_errno();
		dir = parent;
		path = slash + 1;
	}
	if (dir != AT_FDCWD && path[0] != '/')
		path = text_format("/proc/self/fd/%d/%s", dir, path);

	size_t length = strlen(path);

	if (length >= sizeof(address.sun_path))
		return -ENAMETOOLONG;
	memcpy(address.sun_path, path, length);
	if (path[0] == '@')
		address.sun_path[0] = '\0';

	_cleanup_close_ int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	const struct sockaddr *generic = (const struct sockaddr *)&address;
	socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

	if (fd < 0 || (to_bind ? bind(fd, generic, size) : connect(fd, generic, size)) < 0)
		return negative_errno();
	return fd_take(&fd);
}

int socket_connect(int dir, const char *path, int type)
{
	return open_socket(dir, path, type, false);
}

int socket_bind(int dir, const char *path, int type)
{
	return open_socket(dir, path, type, true);
}

int socket_send(int socket, const void *bytes, size_t length, int fd)
{
	/* A container's filter is likelier to allow write than sendmsg. */
	if (fd < 0)
		return fd_write_all(socket, bytes, length);

	union one_descriptor control = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
						     .cmsg_level = SOL_SOCKET,
						     .cmsg_type = SCM_RIGHTS } };
	struct iovec data = { (void *)bytes, length };
	struct msghdr message = {
		.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)
	};

	memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));

	ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));

	return sent < 0 ? negative_errno()
			: fd_write_all(socket, (const char *)bytes + sent, length - (size_t)sent);
}

ssize_t socket_receive(int socket, void *bytes, size_t length, int *fd)
{
	union one_descriptor control = { 0 };
	struct iovec data = { bytes, length };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t count = TEMP_FAILURE_RETRY(fd ? recvmsg(socket, &message, MSG_CMSG_CLOEXEC)
					      : read(socket, bytes, length));

	if (count < 0)
		return negative_errno();
	if (fd) {
		*fd = message.msg_flags & MSG_CTRUNC ? DESCRIPTOR_LOST : -1;
		if (control.header.cmsg_type == SCM_RIGHTS &&
		    control.header.cmsg_len == CMSG_LEN(sizeof(int)))
			memcpy(fd, control.bytes + CMSG_LEN(0), sizeof(*fd));
	}
	return count;
}

int socket_deliver(const char *path, const char *text, int fd)
{
	_cleanup_close_ int socket = socket_connect(AT_FDCWD, path, SOCK_STREAM);

	if (socket == -EPROTOTYPE)
		socket = socket_connect(AT_FDCWD, path, SOCK_SEQPACKET);
	return socket < 0 ? socket : socket_send(socket, text, strlen(text), fd);
}
