#include "sys/loop.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "sys/file.h"

#define NEVER INT64_MAX

static int poller = -1;
static int64_t next_deadline = NEVER;

int loop_open(struct error *err)
{
	poller = epoll_create1(EPOLL_CLOEXEC);
	return poller < 0 ? fail_errno(err, "cannot make an event loop") : 0;
}

static int control(int operation, int fd, uint32_t events, struct watch watch)
{
	struct epoll_event event = { .events = events };

	_Static_assert(sizeof(watch) == sizeof(event.data), "a watch is an event's data");
	memcpy(&event.data, &watch, sizeof(watch));
	return epoll_ctl(poller, operation, fd, &event) < 0 ? negative_errno() : 0;
}

int loop_add(int fd, uint32_t events, struct watch watch)
{
	return control(EPOLL_CTL_ADD, fd, events, watch);
}

void loop_change(int fd, uint32_t events, struct watch watch)
{
	control(EPOLL_CTL_MOD, fd, events, watch);
}

void loop_remove(int fd)
{
	control(EPOLL_CTL_DEL, fd, 0, (struct watch){ 0 });
}

int64_t loop_deadline(int64_t milliseconds)
{
	int64_t deadline = monotonic_ms() + milliseconds;

	next_deadline = MIN(next_deadline, deadline);
	return deadline;
}

bool loop_passed(int64_t deadline)
{
	if (deadline <= monotonic_ms())
		return true;
	next_deadline = MIN(next_deadline, deadline);
	return false;
}

bool loop_turn(void (*handle)(struct watch watch, uint32_t events))
{
	struct epoll_event ready[64];
	int64_t left = next_deadline - monotonic_ms();
	int count = epoll_pwait(poller, ready, ARRAY_SIZE(ready),
				next_deadline == NEVER ? -1 : (int)MIN(MAX(left, 0), INT_MAX), NULL);

	for (int i = 0; i < count; i++) {
		struct watch watch;

		memcpy(&watch, &ready[i].data, sizeof(watch));
		handle(watch, ready[i].events);
	}
	if (next_deadline > monotonic_ms())
		return false;
	next_deadline = NEVER;
	return true;
}
