#include "gateway/relay.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "base/list.h"
#include "gateway/connections.h"
#include "gateway/dialer.h"
#include "gateway/events.h"
#include "gateway/pump.h"
#include "gateway/stand_ins.h"
#include "sys/file.h"

#define DRAIN_MS 1500
#define CLIENTS_PER_TURN 16
/* Beside the doors and the connections. */
#define OTHER_DESCRIPTORS (16 + 2 * PUMP_PIPES)

static struct relay relay;
static bool stopped;
static int64_t drain_deadline; /* 0 while init lives */

static bool report_refusal(const struct door *door)
{
	struct in6_addr address;
	uint16_t port;

	if (!door_read_refusal(door, &address, &port))
		return false;
	if (port != 0)
		report_not_listed(&address, port);
	return true;
}

static bool serve_one(const struct door *door)
{
	if (door->kind == DOOR_NAME_SERVER)
		return stand_ins_answer(door->fd);
	return door->kind == DOOR_REFUSALS ? report_refusal(door) : connection_accept(door);
}

static void serve(const struct door *door, size_t most)
{
	while (door->fd >= 0 && most > 0 && serve_one(door))
		most--;
}

/* What the workload did just before it ended may still be waiting at a door. */
static void start_draining(void)
{
	loop_remove(relay.init_pidfd);
	drain_deadline = loop_deadline(DRAIN_MS);
	FOR_EACH (door, relay.doors) {
		if (door->kind != DOOR_INBOUND)
			serve(door, MOST_CONNECTIONS);
		fd_close(&door->fd);
	}
}

static void handle(struct watch watch, uint32_t events)
{
	if (stopped)
		return;
	if (watch.kind == WATCH_DOOR)
		serve(&relay.doors.items[watch.index], CLIENTS_PER_TURN);
	else if (watch.kind == WATCH_DIALER)
		stopped = !connections_hear_dialer(events);
	else if (watch.kind == WATCH_INIT)
		start_draining();
	else if (watch.kind == WATCH_SUPERVISOR)
		stopped = true;
	else
		connection_ready(watch, events);
}

static int watch_all(void)
{
	TRY(loop_add(relay.init_pidfd, EPOLLIN, (struct watch){ WATCH_INIT }));
	TRY(loop_add(relay.events, EPOLLRDHUP, (struct watch){ WATCH_SUPERVISOR }));
	if (relay.dialer >= 0)
		TRY(loop_add(relay.dialer, EPOLLIN, (struct watch){ WATCH_DIALER }));
	FOR_EACH (door, relay.doors)
		TRY(loop_add(door->fd, EPOLLIN,
			     (struct watch){ WATCH_DOOR, (uint16_t)(door - relay.doors.items) }));
	return 0;
}

int relay_open(const struct relay *given, struct error *err)
{
	size_t reserved = given->doors.count + OTHER_DESCRIPTORS;
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur < reserved + 2)
		return fail(err, EMFILE, "the limit on open files leaves the gateway no room; raise it");
	relay = *given;
	events_open(relay.events);
	stand_ins_open(relay.rules);
	connections_open(relay.rules, relay.dialer, MIN(MOST_CONNECTIONS, (files.rlim_cur - reserved) / 2));
	TRY(loop_open(err));

	int result = watch_all();

	return result < 0 ? fail_code(err, result, "cannot watch the gateway's sockets") : 0;
}

void relay_run(void)
{
	while (!stopped) {
		if (loop_turn(handle))
			connections_expire();
		if (drain_deadline && (loop_passed(drain_deadline) || !connections_sending()))
			stopped = true;
	}
	connections_close();
}
