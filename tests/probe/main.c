#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "probe.h"

const char *outcome(long result)
{
	return result >= 0 ? "OK" : strerrorname_np(errno);
}

static long number(const char *text)
{
	return strtol(text, NULL, 0);
}

int probe_pause(char **args)
{
	sigset_t all;
	int received;

	(void)args;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	puts("ready");
	do {
		received = sigwaitinfo(&all, NULL);
		if (received > 0)
			printf("signal %d\n", received);
	} while (received != SIGTERM);
	return 0;
}

static int probe_forks(char **args)
{
	long count = 0, most = number(args[0]);
	int hold[2];
	pid_t pid = 0;
	char byte;

	if (pipe(hold) < 0)
		return 1;
	for (; count < most; count++) {
		/* Without the right to do this, all the children are one user's. */
		if (args[1] && setresuid(number(args[1]) + count, -1, -1) < 0 && errno != EPERM &&
		    errno != EINVAL)
			return 1;
		pid = fork();
		if (pid <= 0)
			break;
	}
	if (pid == 0 && count < most) {
		close(hold[1]);
		_exit(read(hold[0], &byte, 1) != 0);
	}
	printf("%ld %s\n", count, outcome(pid));
	close(hold[1]);
	while (wait(NULL) > 0)
		continue;
	return 0;
}

static int probe_eat(char **args)
{
	size_t size = (size_t)number(args[0]) << 20;
	char *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return 1;
	memset(memory, 1, size);
	puts("OK");
	return 0;
}

static int probe_open(char **args)
{
	int flags = strcmp(args[0], "r") == 0 ? O_RDONLY : O_WRONLY;

	if (strcmp(args[0], "c") == 0)
		flags |= O_CREAT;
	for (char **path = args + 1; *path; path++)
		puts(outcome(open(*path, flags | O_NONBLOCK | O_NOCTTY, 0644)));
	return 0;
}

static int probe_listen(char **args)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(number(args[0])) };
	int server = socket(AF_INET, SOCK_STREAM, 0);

	if (server < 0 || bind(server, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(server, 8) < 0) {
		puts(outcome(-1));
		return 1;
	}
	puts("ready");
	for (;;)
		close(accept(server, NULL, NULL));
}

static int probe_connect(char **args)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(number(args[1])) };
	struct timeval timeout = { .tv_sec = 10 };
	int client = socket(AF_INET, SOCK_STREAM, 0);

	if (client < 0 || inet_pton(AF_INET, args[0], &address.sin_addr) != 1)
		return 1;
	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	puts(outcome(connect(client, (struct sockaddr *)&address, sizeof(address))));
	return 0;
}

static struct sockaddr_in loopback(const char *port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(number(port)),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static int probe_greet(char **args)
{
	struct sockaddr_in address = loopback(args[0]);
	int server = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	if (server < 0 || setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(server, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(server, 8) < 0) {
		puts(outcome(-1));
		return 1;
	}
	puts("ready");
	for (;;) {
		int client = accept(server, NULL, NULL);

		send(client, "!", 1, MSG_NOSIGNAL);
		close(client);
	}
}

/* A relay accepts a connection before it has one to the far end, so only a byte from there is proof. */
static int probe_hear(char **args)
{
	struct sockaddr_in address = loopback(args[0]);
	int client = socket(AF_INET, SOCK_STREAM, 0);
	char byte;

	return client < 0 || connect(client, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	       read(client, &byte, 1) != 1;
}

static int probe_ping(char **args)
{
	struct sockaddr_in address = loopback("0");
	unsigned char echo[8] = { 8 };
	int client = socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP);

	(void)args;
	if (client < 0 ||
	    sendto(client, echo, sizeof(echo), 0, (struct sockaddr *)&address, sizeof(address)) < 0)
		puts(outcome(-1));
	else
		puts(outcome(read(client, echo, sizeof(echo))));
	return 0;
}

static int probe_setuid(char **args)
{
	struct open_how how = { .flags = O_WRONLY | O_CREAT, .mode = 04755 };
	int file = (int)syscall(SYS_openat2, AT_FDCWD, args[0], &how, sizeof(how));

	puts(outcome(file < 0                           ? -1
		     : strcmp(args[1], "write") == 0    ? write(file, "x", 1)
		     : strcmp(args[1], "truncate") == 0 ? ftruncate(file, 1)
							: fallocate(file, 0, 0, 1)));
	return 0;
}

static int probe_seals(char **args)
{
	const int all = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
	int file = open(args[0], O_RDONLY), seals;

	if (file < 0) {
		puts(outcome(file));
		return 0;
	}
	seals = fcntl(file, F_GET_SEALS);
	puts(seals >= 0 && (seals & all) == all ? "sealed" : "unsealed");
	return 0;
}

static int probe_notify(char **args)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	int client = socket(AF_UNIX, SOCK_DGRAM, 0);

	if (client < 0 || !path)
		return 1;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	puts(outcome(
		sendto(client, args[0], strlen(args[0]), 0, (struct sockaddr *)&address, sizeof(address))));
	return probe_pause(args);
}

static void on_alarm(int signal)
{
	(void)signal;
}

static int probe_interrupted(char **args)
{
	struct itimerval timer = { .it_interval.tv_usec = 1000, .it_value.tv_usec = 1000 };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	if (sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL) < 0 ||
	    setitimer(ITIMER_REAL, &timer, NULL) < 0)
		return 1;
	for (long left = number(args[0]); left > 0; left--) {
		/* If it were let through, it would give EBADF. */
		const char *result = outcome(syscall(SYS_setns, -1, 0));

		sigprocmask(SIG_BLOCK, &alarm, NULL);
		puts(result);
		sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	}
	return 0;
}

static int probe_swap(char **args)
{
	while (renameat2(AT_FDCWD, args[0], AT_FDCWD, args[1], RENAME_EXCHANGE) == 0 || errno == EBUSY)
		usleep(10);
	return 1;
}

static const struct command {
	const char *name;
	int least_arguments;
	int (*run)(char **args);
	const char *usage;
} commands[] = {
	{ "facts", 0, probe_facts, " [pause]: what this process is and has, as JSON" },
	{ "syscalls", 1, probe_syscalls, " NAME[,ARGUMENT]...: one outcome a line, each from a fresh child" },
	{ "pause", 0, probe_pause, ": prints \"ready\", then each signal, until SIGTERM" },
	{ "forks", 1, probe_forks,
	  " N [UID]: how many of N children could be made, each as the next user, and the last outcome" },
	{ "eat", 1, probe_eat, " MIB: touches that much memory" },
	{ "open", 2, probe_open, " r|w|c PATH...: the outcome of opening each to read, write or create" },
	{ "listen", 1, probe_listen, " PORT: prints \"ready\", and accepts TCP connections for ever" },
	{ "connect", 2, probe_connect, " ADDRESS PORT: the outcome of a TCP connection" },
	{ "greet", 1, probe_greet, " PORT: prints \"ready\", and sends a byte to each client on 127.0.0.1" },
	{ "hear", 1, probe_hear, " PORT: succeeds if a server on 127.0.0.1 sends a byte" },
	{ "ping", 0, probe_ping, ": the outcome of an ICMP echo to 127.0.0.1" },
	{ "setuid", 2, probe_setuid,
	  " PATH write|truncate|allocate: makes a setuid file with openat2, and grows it" },
	{ "seals", 1, probe_seals, " PATH: \"sealed\" against writes, \"unsealed\", or why it is closed" },
	{ "notify", 1, probe_notify, " TEXT: sends it to $NOTIFY_SOCKET, then pauses" },
	{ "interrupted", 1, probe_interrupted, " N: the outcomes of N calls of setns, under a 1 ms timer" },
	{ "swap", 2, probe_swap, " PATH PATH: exchanges the two for ever" },
	{ NULL },
};

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (const struct command *command = commands; command->name; command++)
		if (argc >= 2 + command->least_arguments && strcmp(argv[1], command->name) == 0)
			return command->run(argv + 2);
	for (const struct command *command = commands; command->name; command++)
		fprintf(stderr, "probe %s%s\n", command->name, command->usage);
	return 2;
}
