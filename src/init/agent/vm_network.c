/* The guest's network card, and a forwarder that joins its loopback to the container's, port by port. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "init/agent/vm.h"

#define CARD "eth0"
#define LOOPBACK "127.0.0.1"
/* As many as `inbound` and `allow-hosts` can have together. */
#define MAX_FORWARDS 1280

static struct pollfd listeners[MAX_FORWARDS];
static struct guest_forward {
	uint16_t to;
	bool is_inbound;
} forwards[MAX_FORWARDS];
static size_t forward_count;

union address {
	struct sockaddr generic;
	struct sockaddr_in ipv4;
};

static union address address_of(const char *text, uint16_t port)
{
	return (union address){
		.ipv4 = { .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = inet_addr(text) }
	};
}

static bool configure(unsigned long request, void *argument)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return fd >= 0 && ioctl(fd, request, argument) == 0 && close(fd) == 0;
}

bool vm_loopback_up(void)
{
	return configure(SIOCSIFFLAGS,
			 &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK });
}

bool vm_network_up(const char *unused, const char *also_unused)
{
	struct rtentry route = { .rt_dst = address_of("0.0.0.0", 0).generic,
				 .rt_genmask = address_of("0.0.0.0", 0).generic,
				 .rt_gateway = address_of(VM_HOST_ADDRESS, 0).generic,
				 .rt_flags = RTF_UP | RTF_GATEWAY };

	(void)unused;
	(void)also_unused;
	return configure(SIOCSIFADDR,
			 &(struct ifreq){ .ifr_name = CARD,
					  .ifr_addr = address_of(VM_GUEST_ADDRESS, 0).generic }) &&
	       configure(SIOCSIFNETMASK,
			 &(struct ifreq){ .ifr_name = CARD,
					  .ifr_addr = address_of(VM_NETWORK_MASK, 0).generic }) &&
	       configure(SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = CARD, .ifr_flags = IFF_UP }) &&
	       configure(SIOCADDRT, &route);
}

static uint16_t port_of(const char *text)
{
	return (uint16_t)strtoul(text, NULL, 10);
}

static bool add_forward(union address from, struct guest_forward forward)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || forward_count == MAX_FORWARDS || bind(fd, &from.generic, sizeof(from)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return false;
	listeners[forward_count] = (struct pollfd){ .fd = fd, .events = POLLIN };
	forwards[forward_count++] = forward;
	return true;
}

bool vm_forward_in(const char *port, const char *to)
{
	return add_forward(address_of(VM_GUEST_ADDRESS, port_of(port)),
			   (struct guest_forward){ .to = port_of(to), .is_inbound = true });
}

bool vm_forward_out(const char *port, const char *unused)
{
	(void)unused;
	return add_forward(address_of(LOOPBACK, port_of(port)),
			   (struct guest_forward){ .to = port_of(port) });
}

/* A client looks local only if it was. QEMU shows one from the container's loopback as the host's address. */
static int connect_inbound(uint16_t port, const union address *client)
{
	bool is_local = client->ipv4.sin_addr.s_addr == inet_addr(VM_HOST_ADDRESS);
	union address source = address_of(is_local ? LOOPBACK : VM_GUEST_ADDRESS, 0),
		      server = address_of(LOOPBACK, port);
	struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6,
				     .sin6_port = htons(port),
				     .sin6_addr = in6addr_loopback };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(fd, &source.generic, sizeof(source)) == 0 &&
	    connect(fd, &server.generic, sizeof(server)) == 0)
		return fd;
	fd = is_local ? socket(AF_INET6, SOCK_STREAM, 0) : -1;
	return fd >= 0 && connect(fd, (struct sockaddr *)&ipv6, sizeof(ipv6)) == 0 ? fd : -1;
}

static int connect_outbound(uint16_t port)
{
	union address server = address_of(VM_HOST_ADDRESS, port);
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	return fd >= 0 && connect(fd, &server.generic, sizeof(server)) == 0 ? fd : -1;
}

_Noreturn static void copy(int from, int to)
{
	static char chunk[64 * KIB];
	ssize_t count;

	setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	while ((count = read(from, chunk, sizeof(chunk))) > 0 &&
	       send(to, chunk, (size_t)count, MSG_NOSIGNAL) == count)
		;
	shutdown(to, count == 0 ? SHUT_WR : SHUT_RDWR);
	_exit(0);
}

/* One process for each direction. They are the workload's doing, so the OOM killer may take them. */
_Noreturn static void carry(int client, const union address *from, const struct guest_forward *forward)
{
	int score = openat(vm_home, "proc/self/oom_score_adj", O_WRONLY);
	int server = forward->is_inbound ? connect_inbound(forward->to, from) : connect_outbound(forward->to);
	pid_t child = server >= 0 && write(score, "0", 1) == 1 ? fork() : -1;

	if (child < 0)
		_exit(1);
	copy(child ? client : server, child ? server : client);
}

_Noreturn static void forward_for_ever(void)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	signal(SIGCHLD, SIG_IGN);
	while (poll(listeners, forward_count, -1) > 0)
		for (size_t i = 0; i < forward_count; i++) {
			union address from = { 0 };
			socklen_t size = sizeof(from);
			int client =
				listeners[i].revents ? accept(listeners[i].fd, &from.generic, &size) : -1;

			if (client >= 0 && fork() == 0)
				carry(client, &from, &forwards[i]);
			if (client >= 0)
				close(client);
		}
	_exit(1);
}

bool vm_start_forwarder(void)
{
	pid_t child = forward_count > 0 ? fork() : 1;

	if (child == 0)
		forward_for_ever();
	for (size_t i = 0; i < forward_count; i++)
		close(listeners[i].fd);
	return child > 0;
}
