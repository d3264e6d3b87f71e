#include "tools/sandbox/session.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "command/foreground.h"
#include "sys/syscalls.h"

#define FIRST_PIPE_SOURCE 5

/* A signal must not be lost. The monitor takes our hanging up for the order to kill the command. */
static void tell_monitor(const struct session *session, enum monitor_message type, int value)
{
	if (channel_post(session->monitor, type, value, -1) < 0)
		shutdown(session->monitor, SHUT_WR);
}

static void pass_signal(struct foreground *foreground, const struct signalfd_siginfo *signal)
{
	struct session *session = foreground->context;

	session->asked_to_stop |= signal->ssi_signo == SIGTSTP;
	session->got_interrupt |= signal->ssi_signo == SIGINT && signal->ssi_code == SI_KERNEL;
	if (signal->ssi_signo != SIGCHLD)
		tell_monitor(session, MONITOR_SIGNAL, (int)signal->ssi_signo);
	else /* init cannot exit while a process of `exec --detach` that became our child is a zombie */
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
}

/* The shell sees only us, so we stop when the command does. With no shell, the kernel ignores this. */
static void stop_with_command(struct foreground *foreground)
{
	struct terminal *terminal = &foreground->terminal;
	sigset_t stop;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	terminal_release(terminal);
	/* Our terminal was raw, so we do its work: a key stops the whole job, with a script that runs us. */
	if (terminal->typed_suspend)
		kill(0, SIGTSTP);
	else
		raise(SIGTSTP);
	terminal->typed_suspend = false;
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	if (terminal->master >= 0)
		terminal_copy_window_size(terminal->master);
	tell_monitor(foreground->context, MONITOR_SIGNAL, SIGCONT);
}

static void hear_monitor(struct foreground *foreground)
{
	_cleanup_(message_close) struct message message = MESSAGE_INIT;
	struct session *session = foreground->context;
	struct error err;

	if (channel_receive(session->monitor, &message, &err) == 0 &&
	    message.type == MONITOR_COMMAND_STOPPED) {
		/* A command that stops itself must not be able to stop a harness's child. */
		if (session->terminal >= 0 || session->asked_to_stop)
			stop_with_command(foreground);
		session->asked_to_stop = false;
		return;
	}
	session->has_report =
		message.type == MONITOR_REPORT &&
		document_from_fd(message.fd, "the report", &outcome_schema, &session->outcome, &err) == 0;
	foreground->done = true;
}

static void on_caller_exit(struct foreground *foreground)
{
	struct session *session = foreground->context;

	fd_close(&session->caller);
	if (session->pipes)
		shutdown(session->monitor, SHUT_WR);
	else
		tell_monitor(session, MONITOR_STOP, 0);
}

static void forward_input(struct foreground *foreground)
{
	stdin_forwarder_write(&((struct session *)foreground->context)->input);
}

static void read_output(struct foreground *foreground)
{
	const struct session *session = foreground->context;

	for (size_t i = 0; i < CAPTURED_STREAMS; i++)
		capture_read(session->capture, i);
}

static struct stream_pipe *pipes_of(struct session *session)
{
	return session->pipes ?: session->output.pipes;
}

static void move_stream(struct foreground *foreground, int stream)
{
	stream_pipe_move(&pipes_of(foreground->context)[stream]);
}

static void move_stdin(struct foreground *foreground)
{
	move_stream(foreground, STDIN_FILENO);
}

static void move_stdout(struct foreground *foreground)
{
	move_stream(foreground, STDOUT_FILENO);
}

static void move_stderr(struct foreground *foreground)
{
	move_stream(foreground, STDERR_FILENO);
}

int session_watch_caller(struct session *session, struct error *err)
{
	pid_t parent = getppid();

	/* 0: it is outside our pid namespace. */
	if (parent == 0)
		return 0;
	session->caller = sys_pidfd_open(parent);
	if (session->caller < 0 || getppid() != parent)
		return fail_code(err, session->caller < 0 ? errno : ESRCH,
				 "cannot watch the calling process");
	return 0;
}

int session_run(struct session *session, struct outcome *outcome, enum interrupt *interrupt,
		struct error *err)
{
	static void (*const movers[])(struct foreground *) = { move_stdin, move_stdout, move_stderr };
	struct foreground foreground = {
		.signals = session->signals,
		.sources = {
			{ .fd = &session->capture->pipes[0], .events = POLLIN, .ready = read_output },
			{ .fd = &session->capture->pipes[1], .events = POLLIN, .ready = read_output },
			{ .fd = &session->input.writer, .events = POLLOUT, .ready = forward_input },
			{ .fd = &session->caller, .events = POLLIN, .ready = on_caller_exit },
			{ .fd = &session->monitor, .events = POLLIN, .ready = hear_monitor },
		},
		.signalled = pass_signal,
		.context = session,
	};
	int64_t started = monotonic_us();

	for (size_t i = 0; i <= STDERR_FILENO; i++) {
		struct foreground_source *pair = &foreground.sources[FIRST_PIPE_SOURCE + 2 * i];

		pair[0] = (struct foreground_source){ .fd = &pipes_of(session)[i].readable,
						      .events = POLLIN,
						      .ready = movers[i] };
		pair[1] = (struct foreground_source){ .fd = &pipes_of(session)[i].writable,
						      .events = POLLOUT,
						      .ready = movers[i] };
	}
	TRY(foreground_run(&foreground, session->terminal, err));
	capture_drain(session->capture);
	*outcome = session->has_report
			   ? session->outcome
			   : (struct outcome){ .kill_reason = KILLED_WITH_MONITOR,
					       .execution_us = OCI_INT(monotonic_us() - started) };

	int status = (int)outcome->wait_status.value;

	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
		*interrupt = foreground.terminal.typed_interrupt ? INTERRUPT_KEY
			     : session->got_interrupt            ? INTERRUPT_SIGNAL
								 : INTERRUPT_NONE;
	return 0;
}

void session_close(struct session *session)
{
	fd_close(&session->monitor);
	fd_close(&session->monitor_pidfd);
	fd_close(&session->signals);
	fd_close(&session->caller);
	fd_close(&session->terminal);
	stdin_forwarder_close(&session->input);
	output_forwarder_close(&session->output);
}
