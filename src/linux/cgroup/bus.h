/*
 * D-Bus calls to a systemd manager. The first connection loads libsystemd. Close a connection as soon as its
 * work is done: systemd queues signals for a connection that no one reads, and then delays those of every
 * other client.
 */
#pragma once

#include "linux/cgroup/unit.h"

struct bus {
	struct sd_bus *connection;
	int64_t deadline_ms; /* for everything on this connection */
	bool user_manager;
	const char *job, *job_result;
};

#define BUS_INIT ((struct bus){ 0 })

/* Whether the manager's private socket exists. */
bool bus_exists(bool user_manager);
_must_check_ int bus_open(bool user_manager, struct bus *bus, struct error *err);
void bus_close(struct bus *bus);

/* An unknown unit is -ENOENT, and a name that is taken is -EEXIST. Start and stop wait for systemd's job. */
_must_check_ int bus_start_unit(struct bus *bus, const char *unit, unit_properties properties,
				struct error *err);
_must_check_ int bus_stop_unit(struct bus *bus, const char *unit, struct error *err);
_must_check_ int bus_reset_failed_unit(struct bus *bus, const char *unit, struct error *err);
_must_check_ int bus_set_properties(struct bus *bus, const char *unit, unit_properties properties,
				    struct error *err);
/* A string property of a unit, or with a NULL `unit` of the manager. `interface` is like "Unit". */
_must_check_ int bus_get_text(struct bus *bus, const char *unit, const char *interface, const char *property,
			      const char **text, struct error *err);

/* bus_open does this itself. */
_must_check_ int bus_load_library(struct error *err);
