#include "gateway/listeners.h"

#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#include "base/list.h"
#include "gateway/dns.h"
#include "gateway/redirect.h"
#include "gateway/sockets.h"
#include "gateway/synthetic_addresses.h"
#include "sys/file.h"
#include "sys/netlink.h"

/* Above the default ip_local_port_range, from which the kernel picks the ports of clients. */
#define FIRST_SPARE_PORT 64001
#define LOOPBACK_INDEX 1

/* GATEWAY_RESOLVER, which is also the source of the workload's connections to the relay. */
static const struct address_range own_address = { .base = { .s6_addr = { [10] = 0xff, 0xff, 198, 19, 0, 1 } },
						  .bits = 128 };
static const struct address_range ipv4_loopback = { .base = { .s6_addr = { [10] = 0xff, 0xff, 127 } },
						    .bits = 96 + 8 };
static const struct address_range ipv6_loopback = { .base = IN6ADDR_LOOPBACK_INIT, .bits = 128 };
static const struct address_range all_ipv4 = { .base = { .s6_addr = { [10] = 0xff, 0xff } }, .bits = 96 };
static const struct address_range all_ipv6 = { .base = IN6ADDR_ANY_INIT, .bits = 0 };

static const struct listener *find_listener(listener_list listeners, enum listener_kind kind, uint32_t port)
{
	FOR_EACH (listener, listeners)
		if (listener->kind == kind && listener->port == port)
			return listener;
	return NULL;
}

int listeners_open_inbound(const struct gateway_request *request, listener_list *listeners, struct error *err)
{
	if (request->inbound.count > MOST_INBOUND_PORTS)
		return fail(err, E2BIG, "inbound: %zu ports are more than the limit of %d",
			    request->inbound.count, MOST_INBOUND_PORTS);
	FOR_EACH (listed, request->inbound) {
		uint16_t port = (uint16_t)*listed;

		if (port == 0 || port != *listed)
			return fail(err, EINVAL, "inbound: %u is not a port", *listed);
		if (find_listener(*listeners, LISTENER_INBOUND, port))
			continue;

		int fd = inet_serve(request->inbound_on_loopback ? "127.0.0.1" : NULL, port, SOCK_STREAM);

		if (fd < 0)
			return fail_code(err, fd, "inbound: cannot listen on port %u", port);
		LIST_APPEND(*listeners,
			    (struct listener){ .kind = LISTENER_INBOUND, .fd = fd, .port = port });
	}
	return 0;
}

static void plan_listener(enum listener_kind kind, uint16_t port, uint16_t *next_spare,
			  listener_list *listeners)
{
	_Static_assert(FIRST_SPARE_PORT + HOST_RULES_MAX + MOST_INBOUND_PORTS < UINT16_MAX,
		       "enough spare ports");

	if (find_listener(*listeners, kind, port))
		return;
	while (find_listener(*listeners, LISTENER_INBOUND, *next_spare))
		++*next_spare;
	LIST_APPEND(*listeners,
		    (struct listener){ .kind = kind, .fd = -1, .port = port, .spare_port = (*next_spare)++ });
}

static int open_listener(struct listener *listener, bool redirected, listener_list listeners,
			 struct error *err)
{
	uint16_t port = redirected ? listener->spare_port : listener->port;

	if (listener->kind == LISTENER_OUTBOUND && find_listener(listeners, LISTENER_INBOUND, port))
		return fail(err, EADDRINUSE,
			    "port %u is in both inbound and allow-hosts, which needs nftables in the kernel",
			    port);
	listener->fd = listener->kind == LISTENER_OUTBOUND ? inet_serve(NULL, port, SOCK_STREAM)
							   : inet_serve(GATEWAY_RESOLVER, port, SOCK_DGRAM);
	if (listener->fd < 0)
		return fail_code(err, listener->fd, "allow-hosts: cannot listen for port %u", listener->port);
	inet_limit_buffer(listener->fd);
	return 0;
}

static bool is_loopback_rule(const struct host_rule *rule)
{
	return rule->kind == HOST_RULE_RANGE && address_is_loopback(&rule->range.base);
}

static void redirect_rule(struct redirect *redirect, const struct host_rule *rule, listener_list listeners)
{
	redirect_to_port(redirect, rule->kind == HOST_RULE_RANGE ? &rule->range : &synthetic_range,
			 IPPROTO_TCP, rule->port,
			 find_listener(listeners, LISTENER_OUTBOUND, rule->port)->spare_port);
}

static void redirect_to_listeners(struct redirect *redirect, host_rules rules, listener_list listeners)
{
	FOR_EACH (rule, rules)
		if (!is_loopback_rule(rule))
			redirect_rule(redirect, rule, listeners);
	redirect_accept(redirect, &own_address);
	redirect_accept(redirect, &ipv6_loopback);
	redirect_accept(redirect, &ipv4_loopback);
	/* On an inbound port, loopback must reach the workload's own server, so it is not redirected. */
	FOR_EACH (rule, rules)
		if (is_loopback_rule(rule) && !find_listener(listeners, LISTENER_INBOUND, rule->port))
			redirect_rule(redirect, rule, listeners);
	redirect_to_port(redirect, &own_address, IPPROTO_UDP, DNS_PORT,
			 find_listener(listeners, LISTENER_NAME_SERVER, DNS_PORT)->spare_port);
}

/* Without an address beyond 127.0.0.1, getaddrinfo's AI_ADDRCONFIG finds nothing. */
static int add_own_address(int socket)
{
	struct ifaddrmsg header = { .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX };
	struct builder out = { 0 };
	size_t message =
		netlink_begin(&out, RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof(header));

	netlink_put(&out, IFA_LOCAL, &own_address.base.s6_addr[12], sizeof(struct in_addr));
	netlink_end(&out, message);
	return netlink_send(socket, &out);
}

/* Every route leads to the loopback interface, the only one there is. */
static int add_route(int socket, const struct address_range *range, uint8_t type)
{
	bool ipv4 = address_is_ipv4(&range->base);
	size_t skipped = ipv4 ? 12 : 0;
	struct rtmsg header = {
		.rtm_family = ipv4 ? AF_INET : AF_INET6,
		.rtm_dst_len = (uint8_t)(range->bits - 8 * skipped),
		.rtm_table = type == RTN_LOCAL ? RT_TABLE_LOCAL : RT_TABLE_MAIN,
		.rtm_protocol = RTPROT_STATIC,
		.rtm_scope = type == RTN_LOCAL ? RT_SCOPE_HOST : RT_SCOPE_LINK,
		.rtm_type = type,
	};
	struct builder out = { 0 };
	size_t message =
		netlink_begin(&out, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &header, sizeof(header));

	netlink_put(&out, RTA_DST, &range->base.s6_addr[skipped], sizeof(range->base) - skipped);
	netlink_put(&out, RTA_OIF, &(uint32_t){ LOOPBACK_INDEX }, sizeof(uint32_t));
	if (ipv4)
		netlink_put(&out, RTA_PREFSRC, &own_address.base.s6_addr[12], sizeof(struct in_addr));
	netlink_end(&out, message);

	int result = netlink_send(socket, &out);

	/* IPv6 may be turned off, or missing. */
	return !ipv4 && (result == -EACCES || result == -EOPNOTSUPP) ? 0 : result;
}

static int add_routes(host_rules rules, bool redirected)
{
	_cleanup_close_ int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);

	if (fd < 0)
		return negative_errno();
	TRY(add_own_address(fd));
	TRY(add_route(fd, &synthetic_range, RTN_LOCAL));
	FOR_EACH (rule, rules)
		if (rule->kind == HOST_RULE_RANGE && !is_loopback_rule(rule))
			TRY(add_route(fd, &rule->range, RTN_LOCAL));
	if (!redirected)
		return 0;
	/*
	 * With a default route, a connection to any other address reaches the nftables rule that resets it,
	 * and watch_refusals sees that reset.
	 */
	TRY(add_route(fd, &all_ipv4, RTN_UNICAST));
	return add_route(fd, &all_ipv6, RTN_LOCAL);
}

/* A raw IPv4 socket gets the IP header too. */
static uint32_t tcp_offset(int family)
{
	return family == AF_INET ? sizeof(struct ip) : 0;
}

static int watch_refusals(int family, listener_list *listeners)
{
	/* Match the reset that refuses a SYN: it has RST and ACK set, and a sequence number of 0. */
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_B | BPF_ABS, tcp_offset(family) + offsetof(struct tcphdr, th_flags)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_RST | TH_ACK, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, tcp_offset(family) + offsetof(struct tcphdr, th_seq)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog program = { .len = ARRAY_SIZE(code), .filter = code };
	int fd = socket(family, SOCK_RAW | SOCK_NONBLOCK, IPPROTO_TCP);

	if (fd < 0)
		return errno == EAFNOSUPPORT ? 0 : negative_errno();
	LIST_APPEND(*listeners, (struct listener){ .kind = LISTENER_REFUSALS, .fd = fd });
	inet_limit_buffer(fd);
	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0 ? negative_errno()
											   : 0;
}

bool listener_read_refusal(const struct listener *listener, struct in6_addr *address, uint16_t *port)
{
	uint8_t packet[sizeof(struct ip) + sizeof(*port)] = { 0 };
	union endpoint source = { 0 };
	socklen_t size = sizeof(source);

	if (recvfrom(listener->fd, packet, sizeof(packet), 0, &source.any, &size) < 0)
		return false;

	const uint8_t *tcp = packet + tcp_offset(source.any.sa_family);

	*address = endpoint_address(&source);
	*port = address_is_loopback(address) || range_contains(&own_address, address)
			? 0
			: (uint16_t)(tcp[0] << 8 | tcp[1]);
	return true;
}

int listeners_open_outbound(host_rules rules, listener_list *listeners, struct error *err)
{
	uint16_t next_spare = FIRST_SPARE_PORT;
	struct redirect redirect;

	plan_listener(LISTENER_NAME_SERVER, DNS_PORT, &next_spare, listeners);
	FOR_EACH (rule, rules)
		plan_listener(LISTENER_OUTBOUND, rule->port, &next_spare, listeners);
	redirect_open(&redirect);
	redirect_to_listeners(&redirect, rules, *listeners);

	int result = redirect_close(&redirect);

	if (result < 0 && redirect.applied)
		return fail_code(err, result,
				 "allow-hosts: cannot add nftables rules to the private network");
	result = add_routes(rules, redirect.applied);
	if (result < 0)
		return fail_code(err, result, "allow-hosts: cannot add routes to the private network");
	FOR_EACH (listener, *listeners)
		if (listener->kind != LISTENER_INBOUND)
			TRY(open_listener(listener, redirect.applied, *listeners, err));
	result = watch_refusals(AF_INET, listeners) ?: watch_refusals(AF_INET6, listeners);
	return result < 0 ? fail_code(err, result, "allow-hosts: cannot watch for refused connections") : 0;
}
