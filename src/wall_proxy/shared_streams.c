/*
 * Reads and writes the caller's streams without blocking. O_NONBLOCK would reach all who share one, and any
 * of them may have emptied or filled it since our poll. So a timer interrupts a call that blocks.
 */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "wall_proxy/wall_proxy.h"

#define TIMER_SIGNAL SIGURG
#define BLOCKED_NS 10000000

static timer_t timer;

static void do_nothing(int signal)
{
	(void)signal;
}

bool shared_streams_begin(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = TIMER_SIGNAL };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, TIMER_SIGNAL);
	return sigaction(TIMER_SIGNAL, &(struct sigaction){ .sa_handler = do_nothing }, NULL) == 0 &&
	       sigprocmask(SIG_UNBLOCK, &signals, NULL) == 0 &&
	       timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
}

/* It repeats, in case it first expires before the call. */
static void start_timer(void)
{
	const struct timespec soon = { .tv_nsec = BLOCKED_NS };

	timer_settime(timer, 0, &(struct itimerspec){ .it_interval = soon, .it_value = soon }, NULL);
}

static ssize_t stop_timer(ssize_t count)
{
	int code = errno;

	timer_settime(timer, 0, &(struct itimerspec){ 0 }, NULL);
	errno = code == EINTR ? EAGAIN : code;
	return count;
}

ssize_t shared_stream_read(int fd, void *bytes, size_t length)
{
	start_timer();
	return stop_timer(read(fd, bytes, length));
}

/* Once a pipe has room, PIPE_BUF fits. */
ssize_t shared_stream_write(int fd, const void *bytes, size_t length)
{
	struct pollfd room = { .fd = fd, .events = POLLOUT };
	ssize_t count = send(fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (count >= 0 || errno != ENOTSOCK)
		return count;
	errno = EAGAIN;
	if (poll(&room, 1, 0) <= 0)
		return -1;
	start_timer();
	return stop_timer(write(fd, bytes, length < PIPE_BUF ? length : PIPE_BUF));
}
