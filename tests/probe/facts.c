#include <fcntl.h>
#include <linux/keyctl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "probe.h"

#define HIGHEST_DESCRIPTOR 255

static void print_string(const char *text)
{
	putchar('"');
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
	putchar('"');
}

static void print_text(const char *key, const char *value)
{
	printf("\"%s\":", key);
	print_string(value);
	putchar(',');
}

static void print_number(const char *key, long value)
{
	printf("\"%s\":%ld,", key, value);
}

/* The whole of a small file, or "" if it cannot be read. */
static void print_file(const char *key, const char *path)
{
	static char text[1 << 20];
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, sizeof(text) - 1, file) : 0;

	text[length] = '\0';
	print_text(key, text);
	if (file)
		fclose(file);
}

static void print_descriptors(void)
{
	const char *comma = "";

	printf("\"fds\":[");
	for (int fd = 0; fd <= HIGHEST_DESCRIPTOR; fd++)
		if (fcntl(fd, F_GETFD) >= 0) {
			printf("%s%d", comma, fd);
			comma = ",";
		}
	printf("],");
}

static void print_rlimits(void)
{
	struct rlimit limit;

	printf("\"rlimits\":[");
	for (int resource = 0; resource < RLIM_NLIMITS && getrlimit(resource, &limit) == 0; resource++)
		printf("%s[%lu,%lu]", resource ? "," : "", limit.rlim_cur, limit.rlim_max);
	printf("],");
}

static void print_namespaces(void)
{
	static const char *const names[] = {
		"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts", NULL
	};
	struct stat status;
	char path[32];

	printf("\"namespaces\":{");
	for (const char *const *name = names; *name; name++) {
		snprintf(path, sizeof(path), "/proc/self/ns/%s", *name);
		printf("%s\"%s\":%lu", name == names ? "" : ",", *name,
		       stat(path, &status) ? 0 : status.st_ino);
	}
	printf("},");
}

static void print_interfaces(void)
{
	struct if_nameindex *interfaces = if_nameindex();

	printf("\"interfaces\":[");
	for (struct if_nameindex *each = interfaces; each && each->if_name; each++) {
		printf("%s", each == interfaces ? "" : ",");
		print_string(each->if_name);
	}
	printf("],");
}

static void print_scheduling(void)
{
	unsigned long nodes[16] = { 0 };
	int mode = -1;

	print_number("scheduler", sched_getscheduler(0));
	print_number("nice", getpriority(PRIO_PROCESS, 0));
	print_number("io_priority", syscall(SYS_ioprio_get, 1, 0));
	syscall(SYS_get_mempolicy, &mode, nodes, sizeof(nodes) * 8, NULL, 0);
	print_number("memory_policy", mode);
	print_number("memory_nodes", (long)nodes[0]);
}

static void print_terminal(void)
{
	struct winsize size = { 0 };

	ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
	printf("\"ttys\":[%d,%d,%d],", isatty(0), isatty(1), isatty(2));
	printf("\"window\":[%d,%d],", size.ws_row, size.ws_col);
	print_number("foreground_group", tcgetpgrp(STDIN_FILENO));
}

int probe_facts(char **args)
{
	struct timespec monotonic, boottime;
	struct utsname names;
	char cwd[4096];

	uname(&names);
	clock_gettime(CLOCK_MONOTONIC, &monotonic);
	clock_gettime(CLOCK_BOOTTIME, &boottime);

	putchar('{');
	print_descriptors();
	print_number("pid", getpid());
	print_number("session", getsid(0));
	print_number("uid", getuid());
	print_number("gid", getgid());
	print_number("umask", umask(0));
	print_number("personality", personality(0xffffffff));
	print_number("keyring", syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_SESSION_KEYRING, 0));
	print_number("monotonic", monotonic.tv_sec);
	print_number("boottime", boottime.tv_sec);
	print_text("cwd", getcwd(cwd, sizeof(cwd)) ? cwd : "");
	print_text("hostname", names.nodename);
	print_text("domainname", names.domainname);
	print_text("machine", names.machine);
	print_file("status", "/proc/self/status");
	print_file("mountinfo", "/proc/self/mountinfo");
	print_file("cgroup", "/proc/self/cgroup");
	print_file("oom_score_adj", "/proc/self/oom_score_adj");
	print_rlimits();
	print_namespaces();
	print_interfaces();
	print_scheduling();
	print_terminal();
	printf("\"environ\":[");
	for (char **entry = environ; *entry; entry++) {
		printf("%s", entry == environ ? "" : ",");
		print_string(*entry);
	}
	puts("]}");
	return args[0] ? probe_pause(args) : 0;
}
