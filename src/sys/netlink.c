#include "sys/netlink.h"

#include <string.h>
#include <sys/socket.h>

#include "base/error.h"

size_t netlink_begin(struct builder *out, uint16_t type, uint16_t flags, const void *header, size_t size)
{
	struct nlmsghdr message = { .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags };
	size_t start = out->length;

	builder_add(out, &message, sizeof(message));
	builder_add(out, header, size);
	return start;
}

void netlink_end(struct builder *out, size_t message)
{
	uint32_t length = (uint32_t)(out->length - message);

	memcpy(out->bytes + message, &length, sizeof(length));
}

void netlink_put(struct builder *out, uint16_t type, const void *value, size_t size)
{
	struct nlattr attribute = { .nla_len = (uint16_t)(sizeof(attribute) + size), .nla_type = type };

	builder_add(out, &attribute, sizeof(attribute));
	builder_add(out, value, size);
	builder_add(out, "\0\0\0", -size % NLA_ALIGNTO);
}

size_t netlink_nest(struct builder *out, uint16_t type)
{
	netlink_put(out, type | NLA_F_NESTED, "", 0);
	return out->length - sizeof(struct nlattr);
}

void netlink_unnest(struct builder *out, size_t nest)
{
	uint16_t length = (uint16_t)(out->length - nest);

	memcpy(out->bytes + nest, &length, sizeof(length));
}

int netlink_send(int socket, struct builder *out)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr failure;
	} reply;
	size_t length = out->length;
	int result = 0;

	out->length = 0;
	if (send(socket, out->bytes, length, 0) < 0)
		return negative_errno();
	/*
	 * The kernel handles netlink requests inside send(), so every reply is queued by now. Without
	 * NLM_F_ACK it replies only to the requests that failed.
	 */
	while (recv(socket, &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply))
		if (reply.header.nlmsg_type == NLMSG_ERROR && result == 0)
			result = reply.failure.error;
	return result == 0 && errno != EAGAIN ? negative_errno() : result;
}
