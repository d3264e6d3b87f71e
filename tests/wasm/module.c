/* The WASI module of the tests. Its first argument names what it does with the others. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int print(char **words)
{
	for (; *words; words++)
		printf("[%s]\n", *words);
	return 0;
}

static int failed(const char *path)
{
	fprintf(stderr, "%s: %s\n", path, strerror(errno));
	return 1;
}

static int copy(FILE *from, FILE *to, const char *path)
{
	char bytes[4096];
	size_t length;

	if (!from || !to)
		return failed(path);
	while ((length = fread(bytes, 1, sizeof(bytes), from)) > 0)
		if (fwrite(bytes, 1, length, to) != length)
			return failed(path);
	return ferror(from) || fflush(to) != 0 ? failed(path) : 0;
}

static int list(const char *path)
{
	DIR *directory = opendir(path);

	if (!directory)
		return failed(path);
	for (struct dirent *entry; (entry = readdir(directory));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			puts(entry->d_name);
	return closedir(directory);
}

static int grow(void)
{
	static char *volatile last;

	while ((last = malloc(1 << 20)))
		memset(last, 1, 1 << 20);
	return failed("malloc");
}

int main(int argc, char **argv)
{
	const char *job = argc > 1 ? argv[1] : "", *operand = argc > 2 ? argv[2] : "";

	if (strcmp(job, "env") == 0)
		return print(environ);
	if (strcmp(job, "cat") == 0)
		return copy(*operand ? fopen(operand, "r") : stdin, stdout, operand);
	if (strcmp(job, "write") == 0)
		return copy(stdin, fopen(operand, "w"), operand);
	if (strcmp(job, "ls") == 0)
		return list(operand);
	if (strcmp(job, "exit") == 0)
		return (int)strtol(operand, NULL, 10);
	if (strcmp(job, "grow") == 0)
		return grow();
	if (strcmp(job, "trap") == 0)
		__builtin_trap();
	if (strcmp(job, "wait") == 0) {
		puts("waiting");
		fflush(stdout);
		return (int)sleep(600);
	}
	while (strcmp(job, "spin") == 0)
		__asm__ volatile("");
	return print(argv);
}
