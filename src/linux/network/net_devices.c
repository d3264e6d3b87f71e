/* Moves the interfaces in `linux.netDevices` into the container, over rtnetlink. */
#include "linux/network/network.h"

#include <net/if.h>

#include <linux/rtnetlink.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "sys/netlink.h"
#include "sys/procfs.h"

typedef OCI_LIST(struct nlmsghdr *) replies;

/* `answers` gets what a dump returns, and is NULL for any other request. */
static int talk(int socket, uint16_t type, uint16_t flags, const void *body, size_t length, replies *answers)
{
	struct nlmsghdr header = {
		.nlmsg_len = (uint32_t)NLMSG_LENGTH(length),
		.nlmsg_type = type,
		.nlmsg_flags = NLM_F_REQUEST | flags | (answers ? NLM_F_DUMP : NLM_F_ACK),
	};
	struct builder request = { 0 };

	builder_add(&request, &header, sizeof(header));
	builder_add(&request, body, length);
	TRY(fd_write_all(socket, request.bytes, request.length));
	for (;;) {
		struct nlmsghdr *reply = arena_alloc(32 * KIB);
		ssize_t left = TEMP_FAILURE_RETRY(read(socket, reply, 32 * KIB));

		if (left <= 0)
			return left < 0 ? negative_errno() : -EPROTO;
		for (; NLMSG_OK(reply, left); reply = NLMSG_NEXT(reply, left)) {
			/* Both messages start with an error number, which is 0 for success. */
			if (reply->nlmsg_type == NLMSG_DONE || reply->nlmsg_type == NLMSG_ERROR)
				return *(const int *)NLMSG_DATA(reply);
			if (answers)
				LIST_APPEND(*answers, reply);
		}
	}
}

static int unused_index(int socket)
{
	struct ifinfomsg all = { 0 };
	replies links = { 0 };
	int highest = 0;

	TRY(talk(socket, RTM_GETLINK, 0, &all, sizeof(all), &links));
	FOR_EACH (link, links) {
		const struct ifinfomsg *info = NLMSG_DATA(*link);

		highest = info->ifi_index > highest ? info->ifi_index : highest;
	}
	return highest + 1;
}

static int restore_address(int inside, const struct nlmsghdr *saved, int index)
{
	struct ifaddrmsg address = *(const struct ifaddrmsg *)NLMSG_DATA(saved);
	ssize_t left = (ssize_t)IFA_PAYLOAD(saved);
	struct builder body = { 0 };

	address.ifa_index = (uint32_t)index;
	builder_add(&body, &address, sizeof(address));
	for (const struct rtattr *attribute = IFA_RTA(NLMSG_DATA(saved)); RTA_OK(attribute, left);
	     attribute = RTA_NEXT(attribute, left))
		if (attribute->rta_type == IFA_ADDRESS || attribute->rta_type == IFA_LOCAL ||
		    attribute->rta_type == IFA_BROADCAST)
			netlink_put(&body, attribute->rta_type, RTA_DATA(attribute), RTA_PAYLOAD(attribute));
	return talk(inside, RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, body.bytes, body.length, NULL);
}

static int move_device(const struct oci_net_device *device, int outside, int inside, int namespace)
{
	const char *name = text_empty(device->name) ? device->host_name : device->name;
	struct ifinfomsg link = { .ifi_index = (int)if_nametoindex(device->host_name), .ifi_change = IFF_UP };
	int new_index = link.ifi_index == 0 ? -ENODEV : unused_index(inside);
	struct ifaddrmsg all = { 0 };
	replies addresses = { 0 };
	struct builder move = { 0 };

	TRY(new_index);
	TRY(talk(outside, RTM_GETADDR, 0, &all, sizeof(all), &addresses));
	builder_add(&move, &link, sizeof(link));
	netlink_put(&move, IFLA_NET_NS_FD, &namespace, sizeof(namespace));
	netlink_put(&move, IFLA_NEW_IFINDEX, &new_index, sizeof(new_index));
	netlink_put(&move, IFLA_IFNAME, name, strlen(name) + 1);
	TRY(talk(outside, RTM_NEWLINK, 0, move.bytes, move.length, NULL));

	FOR_EACH (saved, addresses) {
		const struct ifaddrmsg *address = NLMSG_DATA(*saved);

		if ((int)address->ifa_index == link.ifi_index && (address->ifa_flags & IFA_F_PERMANENT) &&
		    address->ifa_scope == RT_SCOPE_UNIVERSE)
			TRY(restore_address(inside, *saved, new_index));
	}
	link = (struct ifinfomsg){ .ifi_index = new_index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };
	return talk(inside, RTM_NEWLINK, 0, &link, sizeof(link), NULL);
}

/* A socket stays in the namespace where it was made. */
static int route_socket_in(int namespace)
{
	if (setns(namespace, CLONE_NEWNET) < 0)
		return negative_errno();

	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	return fd < 0 ? negative_errno() : fd;
}

int net_devices_move(const struct oci_linux *spec, pid_t pid, struct error *err)
{
	if (spec->net_devices.count == 0)
		return 0;

	_cleanup_close_ int ours = procfs_follow("self/ns", "net", O_RDONLY);
	_cleanup_close_ int theirs =
		ours < 0 ? ours : procfs_follow(text_format("%d/ns", pid), "net", O_RDONLY);
	_cleanup_close_ int inside = theirs < 0 ? theirs : route_socket_in(theirs);
	_cleanup_close_ int outside = ours < 0 ? ours : route_socket_in(ours);

	if (inside < 0 || outside < 0)
		return fail_code(err, inside < 0 ? inside : outside,
				 "linux.netDevices: cannot reach both networks");
	FOR_EACH (device, spec->net_devices) {
		int result = move_device(device, outside, inside, theirs);

		if (result < 0)
			return fail_code(err, result, "cannot move the network device %s", device->host_name);
	}
	return 0;
}
