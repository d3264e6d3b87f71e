/* The audit log: one JSON object for each event, in a file or the journal. */
#pragma once

#include "base/error.h"
#include "libocispec/json.h"

struct audit {
	int fd; /* -1 for no log */
	bool journal;
	const char *id;
};

#define AUDIT_INIT ((struct audit){ .fd = -1 })

/* `target` is the setting: a path, "journal", or NULL for none. */
_must_check_ int audit_open(const char *target, const char *id, struct audit *audit, struct error *err);
void audit_close(struct audit *audit);

/* The members of `details`, which may be NULL, follow "time", "id" and "event". */
_must_check_ int audit_write(const struct audit *audit, const char *event, struct json *details,
			     struct error *err);
/* Opens, writes and closes. */
_must_check_ int audit_record(const char *target, const char *id, const char *event, struct json *details,
			      struct error *err);
