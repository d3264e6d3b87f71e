/* The supervisor's loop and its clocks. */
#include "monitor/monitor.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

#include "base/arena.h"
#include "linux/cgroup/cgroup.h"
#include "sys/syscalls.h"

/* One for init and for each `exec`. Past this many, denials are still denied, but go unreported. */
#define MAX_LISTENERS 512
/* A full scratch space leaves no counter behind, so it is looked for this often. */
#define SAMPLE_INTERVAL_US 250000
#define SHORTEST_CPU_WAIT_US 5000
#define LAST_EVENTS_TIMEOUT_MS 5000
#define REAPER_TIMEOUT_MS 500
#define NEVER INT64_MAX

enum {
	CONTROL,
	GATEWAY,
	INIT,
	CALLER,
	FIRST_LISTENER
};

struct watched {
	struct pollfd fds[FIRST_LISTENER + MAX_LISTENERS];
	nfds_t count;
};

static void kill_container(const struct watch *watch)
{
	const struct state *state = &watch->request->container->state;
	struct cgroup cgroup = state->cgroup;
	struct error ignored;

	/* Reading the owner's tag takes CAP_SYS_ADMIN. We leave with init, so the cgroup is still its own. */
	cgroup.owner = NULL;
	sys_pidfd_signal(watch->request->init_pidfd, SIGKILL);
	/* For a shared pid namespace, and for a paused container. */
	if ((!state->owns_pid_namespace || cgroup_is_frozen(&cgroup)) &&
	    cgroup_signal(&cgroup, SIGKILL, &ignored) < 0)
		return; /* `delete` will try again, and can say why */
}

/* Under systemd the cgroup goes with its last process, so it is read first. */
static void read_and_kill(struct watch *watch)
{
	if (watch->request->supervision->reports)
		observe_limits(watch);
	kill_container(watch);
}

static void take_messages(struct watch *watch, struct watched *watched)
{
	_cleanup_(message_close) struct message message = MESSAGE_INIT;
	struct error ignored;

	while (channel_receive(watch->control, &message, &ignored) == 0) {
		if (message.type == MESSAGE_PROCEED && !watch->started_us)
			watch->started_us = monotonic_us();
		else if (message.type == MESSAGE_SCRATCH)
			watch->scratch = fd_take(&message.fd);
		else if (message.type == MESSAGE_GATEWAY)
			watch->gateway_events = fd_take(&message.fd);
		else if (message.type == MESSAGE_EXITED)
			watch->wait_status = OCI_INT(message.value);
		else if (message.type == SETUP_PROFILE_LISTENER && watched->count < ARRAY_SIZE(watched->fds))
			watched->fds[watched->count++] = (struct pollfd){ fd_take(&message.fd), POLLIN };
	}
}

static void serve_listeners(struct watch *watch, struct watched *watched)
{
	for (nfds_t i = watched->count; i-- > FIRST_LISTENER;) {
		struct pollfd *listener = &watched->fds[i];

		if (listener->revents & POLLIN) {
			observe_syscall(watch, listener->fd);
		} else if (listener->revents) {
			close(listener->fd);
			*listener = watched->fds[--watched->count];
		}
	}
}

static int64_t to_us(uint64_t milliseconds)
{
	return (int64_t)MIN(milliseconds, (uint64_t)NEVER / 4000) * 1000;
}

static void cut_short(struct watch *watch, enum cut_short which)
{
	/* Noted first, so that whoever sees the container die can tell why. */
	watch->outcome->cut_short = which;
	read_and_kill(watch);
	observe_time_limit(watch, which);
}

/* Returns when the clocks need to be looked at next. */
static int64_t check_clocks(struct watch *watch, int64_t now)
{
	const struct monitor_policy *limits = watch->request->supervision;
	int64_t deadline = limits->timeout_ms ? watch->started_us + to_us(limits->timeout_ms) : NEVER;

	if (!watch->started_us || watch->wait_status.set || watch->outcome->cut_short != CUT_NOT)
		return NEVER;
	if (now >= deadline) {
		cut_short(watch, CUT_BY_TIMEOUT);
		return NEVER;
	}
	if (!watch->next_sample_us || now >= watch->next_sample_us) {
		if (watch->next_sample_us)
			observe_limits(watch);
		watch->next_sample_us = limits->reports ? now + SAMPLE_INTERVAL_US : NEVER;

		int64_t cpu_left =
			to_us(limits->cpu_time_ms) - (int64_t)watch->outcome->figures[CGROUP_CPU_USEC].value;

		if (limits->cpu_time_ms && cpu_left <= 0)
			cut_short(watch, CUT_BY_CPU_TIME);
		/* Even on every processor at once, the rest cannot be used up sooner. */
		else if (limits->cpu_time_ms)
			watch->next_sample_us =
				MIN(watch->next_sample_us,
				    now + MAX(cpu_left / MAX(watch->processors, 1), SHORTEST_CPU_WAIT_US));
	}
	return MIN(deadline, watch->next_sample_us);
}

static int milliseconds_until(int64_t moment, int64_t now)
{
	return moment == NEVER ? -1 : (int)MIN((MAX(moment - now, 0) + 999) / 1000, INT_MAX);
}

static void watch_until_exit(struct watch *watch, struct watched *watched)
{
	struct pollfd *fds = watched->fds;

	while (!fds[INIT].revents) {
		struct arena_block *mark = arena_mark();
		int64_t now = monotonic_us();

		fds[GATEWAY].fd = watch->gateway_events;
		/* Unable to watch, it must not leave the container running unwatched. */
		if (poll(fds, watched->count, milliseconds_until(check_clocks(watch, now), now)) < 0 &&
		    errno != EINTR)
			kill_container(watch);
		serve_listeners(watch, watched);
		if (fds[CONTROL].revents)
			take_messages(watch, watched);
		/* A sandbox's command has ended, and its init is waiting for this. */
		if (fds[CONTROL].revents && watch->wait_status.set && watch->request->abandon)
			read_and_kill(watch);
		if (fds[GATEWAY].revents)
			observe_gateway(watch);
		if (fds[CALLER].revents) {
			fds[CALLER].fd = -1;
			if (watch->request->abandon)
				kill_container(watch);
		}
		arena_release(mark);
	}
}

/* Init's parent knows how it ended. Recent kernels tell a bystander too, once the parent has reaped it. */
static void learn_exit_status(struct watch *watch, struct watched *watched)
{
	struct pollfd sources[] = { { watch->control, POLLIN }, { watch->caller, POLLIN } };
	int status;

	while (watch->caller >= 0 && !watch->wait_status.set && !sources[1].revents &&
	       poll(sources, ARRAY_SIZE(sources), watch->request->abandon ? -1 : LAST_EVENTS_TIMEOUT_MS) > 0)
		take_messages(watch, watched);
	if (!watch->wait_status.set && watch->audit.fd >= 0 &&
	    task_peek_status(watch->request->init_pidfd, REAPER_TIMEOUT_MS, &status) == 0)
		watch->wait_status = OCI_INT(status);
}

bool watch_container(struct watch *watch)
{
	const struct monitor_policy *limits = watch->request->supervision;
	struct watched *watched = NEW(struct watched);

	watched->fds[CONTROL] = (struct pollfd){ watch->control, POLLIN };
	watched->fds[GATEWAY] = (struct pollfd){ -1, POLLIN };
	watched->fds[INIT] = (struct pollfd){ watch->request->init_pidfd, POLLIN };
	watched->fds[CALLER] = (struct pollfd){ watch->caller, POLLIN };
	watched->count = FIRST_LISTENER;
	watch_until_exit(watch, watched);
	watch->ended_us = monotonic_us();
	take_messages(watch, watched);
	/* A sandbox's runtime stops when its command does, and has work to do now. */
	if (watch->request->abandon)
		sys_pidfd_signal(watch->caller, SIGCONT);

	/* What outlives init in a shared pid namespace would have no clock. */
	if (limits->timeout_ms || limits->cpu_time_ms)
		kill_container(watch);
	if (limits->reports)
		observe_limits(watch);
	while (watch->gateway_events >= 0 &&
	       fd_wait(watch->gateway_events, POLLIN, LAST_EVENTS_TIMEOUT_MS) > 0)
		observe_gateway(watch);
	learn_exit_status(watch, watched);
	observe_exit(watch);
	return watch->caller >= 0 && task_has_exited(watch->caller);
}
