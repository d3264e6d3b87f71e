/* Starting a sandbox's command. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "init/init.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

/* Moves `next` past that many strings. */
static char **take_strings(char **next, size_t count)
{
	char **strings = calloc(count + 1, sizeof(*strings));

	for (size_t i = 0; strings && i < count; i++) {
		strings[i] = *next;
		*next += strlen(*next) + 1;
	}
	return strings;
}

/*
 * So that the OOM killer spares init, which has to outlive the command. Nothing has run here yet, so /proc is
 * as it was mounted. Only a dumpable process may write to its files there.
 */
static void volunteer_for_oom_killer(void)
{
	int fd = prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0
			 ? -1
			 : open("/proc/self/oom_score_adj", O_WRONLY | O_NOFOLLOW | O_CLOEXEC);

	if (fd >= 0 && write(fd, "1000", 4) < 0)
		return; /* at worst, the report misses an OOM kill */
}

_Noreturn static void give_up(enum init_message_type type, int status)
{
	tell_monitor((struct init_message){ .type = type, .value = errno });
	_exit(status);
}

/* The request is read only here, so that init itself never has the command's variables in its memory. */
_Noreturn static void become_command(void)
{
	off_t size = lseek(HELPER_REQUEST, 0, SEEK_END);
	struct init_request *request =
		size < 0 ? MAP_FAILED : mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, HELPER_REQUEST, 0);
	sigset_t none;

	if (request == MAP_FAILED)
		give_up(INIT_START_FAILED, EXIT_FAILURE);

	char *program = (char *)(request + 1), *next = program + strlen(program) + 1;
	char **argv = take_strings(&next, request->argument_count);
	char **envp = argv ? take_strings(&next, request->variable_count) : NULL;

	sigemptyset(&none);
	if (!envp || fcntl(INIT_TO_MONITOR, F_SETFD, FD_CLOEXEC) < 0 || close(INIT_FROM_MONITOR) < 0 ||
	    close(HELPER_REQUEST) < 0 || setpgid(0, 0) < 0 ||
	    (request->has_terminal && tcsetpgrp(STDIN_FILENO, getpid()) < 0))
		give_up(INIT_START_FAILED, EXIT_FAILURE);
	volunteer_for_oom_killer();
	sigprocmask(SIG_SETMASK, &none, NULL);
	execve(program, argv, envp);
	give_up(INIT_EXEC_FAILED, errno == ENOENT || errno == ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

pid_t command_start(void)
{
	pid_t pid = fork();

	if (pid == 0)
		become_command();
	if (pid < 0)
		tell_monitor((struct init_message){ .type = INIT_START_FAILED, .value = errno });
	/* Whoever reads the command's output must see it end when the command closes it. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	close(HELPER_REQUEST);
	return pid;
}
