/* The agent's processes: it starts each, signals it for the host, and tells how it ended. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "init/agent/agent.h"
#include "protocol/packets.h"

static struct agent_session {
	pid_t pid;  /* 0 in a free slot */
	int socket; /* -1 once the host has closed it */
} sessions[MAX_SESSIONS];
static size_t session_limit;

static void tell(int socket, enum init_message_type type, int value)
{
	packet_send(socket, &(struct init_message){ .type = type, .value = value },
		    sizeof(struct init_message), -1);
}

static bool receive_descriptors(int socket, struct session_fds *fds)
{
	while (fds->request < 0) {
		int32_t number;
		int fd;

		errno = EMFILE;
		if (packet_receive(socket, MSG_DONTWAIT, &number, sizeof(number), &fd) != sizeof(number) ||
		    fd < 0)
			return false;
		if (number == WALL_SETUP)
			fds->setup = fd;
		else if (number == WALL_REQUEST)
			fds->request = fd;
		else if (number >= 0 && number < WALL_DESCRIPTOR_LIMIT)
			fds->numbered[number] = fd;
	}
	return true;
}

static void close_descriptors(const struct session_fds *fds)
{
	close(fds->setup);
	close(fds->request);
	FOR_EACH_IN_ARRAY (fd, fds->numbered)
		close(*fd);
}

void session_begin(int socket)
{
	struct session_fds fds = { .setup = -1,
				   .request = -1,
				   .numbered[0 ... WALL_DESCRIPTOR_LIMIT - 1] = -1 };
	size_t slot = 0;
	pid_t pid = -1;

	while (slot < session_limit && sessions[slot].pid)
		slot++;
	errno = EAGAIN;
	if (slot < MAX_SESSIONS && receive_descriptors(socket, &fds))
		pid = fork();
	if (pid == 0)
		process_become(socket, &fds);
	if (pid > 0) {
		sessions[slot] = (struct agent_session){ .pid = pid, .socket = socket };
		session_limit += slot == session_limit;
	} else {
		tell(socket, INIT_START_FAILED, errno);
		close(socket);
	}
	close_descriptors(&fds);
}

size_t sessions_watch(struct pollfd *watched)
{
	for (size_t i = 0; i < session_limit; i++)
		watched[i] =
			(struct pollfd){ .fd = sessions[i].pid ? sessions[i].socket : -1, .events = POLLIN };
	return session_limit;
}

/* Only we reap the process, and its slot is freed when we do, so the pid cannot have been reused. */
void sessions_hear(const struct pollfd *watched, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct agent_session *session = &sessions[i];
		struct init_message message;

		if (!watched[i].revents)
			continue;
		if (recv(session->socket, &message, sizeof(message), MSG_DONTWAIT) == sizeof(message)) {
			kill(message.type == WALL_SIGNAL_ALL ? -1 : session->pid, message.value);
			continue;
		}
		kill(session->pid, SIGKILL);
		close(session->socket);
		session->socket = -1;
	}
}

void sessions_reap(void)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
		for (struct agent_session *session = sessions; session < sessions + session_limit; session++)
			if (session->pid == pid) {
				tell(session->socket, INIT_EXITED, status);
				close(session->socket);
				session->pid = 0;
			}
}
