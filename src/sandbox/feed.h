/* A file on stdin reaches the command through a pipe. Given the file, it could reopen it for writing. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct feed {
	int file;   /* -1 if stdin is something else */
	int writer; /* -1 once the file has ended */
	off_t start, next;
};

#define FEED_INIT ((struct feed){ -1, -1 })

/* Puts the pipe on our descriptor 0, for a new process to inherit. */
_must_check_ int feed_begin(struct feed *feed, struct error *err);
void feed_write(struct feed *feed);
/* Leaves the file's position after what the command read, for whoever reads it next. */
void feed_close(struct feed *feed);
