/* Finds the reason for an engine's end in what it has printed, some of which comes from behind the wall. */
#include <ctype.h>
#include <unistd.h>

#include "wall_proxy/wall_proxy.h"

/* The two programs named virtiofsd have no option in common that keeps these back. */
static bool is_progress(const char *line)
{
	return strstr(line, " INFO ") || strstr(line, " WARN ") || strncmp(line, "virtio_", 7) == 0 ||
	       strncmp(line, "fv_queue", 8) == 0;
}

const char *engine_log_reason(int log)
{
	static char text[4 * KIB];
	ssize_t length = pread(log, text, sizeof(text) - 1, 0);
	char *rest;

	text[length < 0 ? 0 : length] = '\0';

	char *line = strtok_r(strstr(text, "Kernel panic") ?: text, "\r\n", &rest);

	while (line && is_progress(line))
		line = strtok_r(NULL, "\r\n", &rest);
	if (!line)
		return "";
	/* runsc then looks for its own file by the host's path, and wrongly blames that. */
	*(strstr(line, ": stat file:") ?: line + strlen(line)) = '\0';
	for (char *next = line; *next; next++)
		*next = isprint((unsigned char)*next) ? *next : '?';
	return line;
}
