#include <limits.h>
#include <poll.h>

#include "base/arena.h"
#include "base/document.h"
#include "command/command.h"
#include "linux/cgroup/stats.h"
#include "linux/cgroup/usage.h"
#include "policy/profile/quantity.h"
#include "runtime/state/state.h"

static const struct option options[] = {
	{ "interval", 0, "DURATION", "how often to print statistics; the default is 5s" },
	{ "stats", 0, NULL, "print the statistics once, and exit" },
	{ 0 },
};

static int print_event(const struct state *state, bool stats, struct error *err)
{
	struct arena_block *mark = arena_mark();
	struct json *event = json_new(JSON_OBJECT);

	json_append(event, "type", json_string(stats ? "stats" : "oom"));
	json_append(event, "id", json_string(state->id));
	if (stats)
		json_append(event, "data", cgroup_stats(&state->cgroup));

	int result = print_json(event, 0, err);

	arena_release(mark);
	return result;
}

static int follow(const struct state *state, int init, int interval_ms, struct error *err)
{
	_cleanup_(cgroup_oom_watch_close) struct cgroup_oom_watch oom = CGROUP_OOM_WATCH_INIT;
	int64_t due = monotonic_ms() + interval_ms;

	TRY(cgroup_oom_watch_open(&state->cgroup, &oom, err));
	for (;;) {
		struct pollfd watched[] = { { .fd = init, .events = POLLIN },
					    { .fd = oom.fd, .events = oom.events } };
		int64_t left = due - monotonic_ms();

		if (poll(watched, ARRAY_SIZE(watched), left > 0 ? (int)left : 0) < 0 && errno != EINTR)
			return fail_errno(err, "cannot wait for events");
		/* Check whatever woke us, as the notice of the OOM kill that ended init can come after its
		 * exit. */
		if (cgroup_oom_watch_fired(&oom))
			TRY(print_event(state, false, err));
		if (watched[0].revents)
			return 0;
		if (monotonic_ms() >= due) {
			TRY(print_event(state, true, err));
			due = monotonic_ms() + interval_ms;
		}
	}
}

static int run(const struct globals *globals, const struct arguments *arguments, struct error *err)
{
	_cleanup_(container_close) struct container container = CONTAINER_INIT;
	_cleanup_close_ int init = -1;
	const char *interval = option_value(arguments, "interval") ?: "5s";
	uint64_t interval_ms;

	if (!parse_duration(interval, &interval_ms) || interval_ms == 0 || interval_ms > INT_MAX)
		return fail(err, EINVAL, "invalid --interval \"%s\": give a duration from 1ms to 24 days",
			    interval);
	TRY(container_open(globals->state_root, arguments->operands.items[0], CONTAINER_READ, &container,
			   err));
	TRY(container_open_init(&container.state, &init, err));
	if (container.state.cgroup.manager == CGROUP_DISABLED)
		return fail(err, ENOTSUP, "a container that has no cgroup has no statistics or events");
	if (option_given(arguments, "stats"))
		return print_event(&container.state, true, err);
	return follow(&container.state, init, (int)interval_ms, err);
}

const struct command command_events = {
	.name = "events",
	.operands = "ID",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
	.run = run,
};
