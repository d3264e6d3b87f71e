#include "protocol/packets.h"

#include <string.h>
#include <sys/socket.h>

union descriptor_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

bool packet_send(int socket, const void *bytes, size_t size, int fd)
{
	union descriptor_control control = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
							 .cmsg_level = SOL_SOCKET,
							 .cmsg_type = SCM_RIGHTS } };
	struct iovec data = { .iov_base = (void *)bytes, .iov_len = size };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = fd < 0 ? NULL : &control,
				  .msg_controllen = fd < 0 ? 0 : sizeof(control) };

	memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
	return sendmsg(socket, &message, MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t packet_receive(int socket, int flags, void *bytes, size_t size, int *fd)
{
	union descriptor_control control = { 0 };
	struct iovec data = { .iov_base = bytes, .iov_len = size };
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t count = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);

	*fd = -1;
	if (count >= 0 && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, control.bytes + CMSG_LEN(0), sizeof(*fd));
	return count;
}
