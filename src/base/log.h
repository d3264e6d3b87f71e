/* Diagnostics. With a log file only errors also reach stderr, which usually belongs to the container. */
#pragma once

#include <stdbool.h>

#include <stdint.h>

#include "base/error.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_DEBUG,
};

_must_check_ int log_open(const char *path, bool json, enum log_level level, struct error *err);

/* How to log, for a helper that is to log as its caller does. */
struct log_settings {
	uint32_t level; /* an enum log_level */
	bool json, to_file;
};

/* Returns the descriptor that diagnostics go to: the log file, or stderr. */
int log_describe(struct log_settings *settings);
/* Logs to that descriptor alone, and never to this process's stderr. */
void log_adopt(const struct log_settings *settings, int fd);

/* For a process that enters a container, which must not hold the host's log file. */
void log_close(void);

void log_message(enum log_level level, const char *format, ...) _printf_(2, 3);
void log_out_of_memory(void);

#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_debug(...) log_message(LOG_LEVEL_DEBUG, __VA_ARGS__)
