#include "protocol/outcome.h"

#include <stdio.h>

#include "base/text.h"

/* The workload chooses host names, and must not crowd out the other kinds. */
#define MAX_DENIED_HOSTS 64
#define THE_REST "(others)"

static struct denial_count *find_denial(const struct outcome *outcome, enum denial_kind kind,
					const char *name)
{
	for (size_t i = 0; i < outcome->denial_count; i++)
		if (outcome->denials[i].kind == kind && text_equal(outcome->denials[i].name, name))
			return (struct denial_count *)&outcome->denials[i];
	return NULL;
}

static bool has_room(const struct outcome *outcome, enum denial_kind kind)
{
	size_t reserved = kind == DENIAL_LIMIT ? 0 : 16;

	return outcome->denial_count + reserved < OUTCOME_MAX_DENIALS &&
	       (kind != DENIAL_HOST || outcome->host_count < MAX_DENIED_HOSTS);
}

const struct denial_count *outcome_deny(struct outcome *outcome, enum denial_kind kind, const char *name,
					const char *reason, uint64_t count)
{
	struct denial_count *entry = find_denial(outcome, kind, name);

	if (!entry && !has_room(outcome, kind)) {
		name = THE_REST;
		entry = find_denial(outcome, kind, name);
	}
	if (!entry) {
		entry = &outcome->denials[outcome->denial_count];
		*entry = (struct denial_count){ .kind = kind, .reason = reason };
		snprintf(entry->name, sizeof(entry->name), "%s", name);
		outcome->denial_count++;
		outcome->host_count += kind == DENIAL_HOST;
	}
	entry->count += count;
	return entry;
}

static struct connection_count *find_connection(struct outcome *outcome, bool inbound, const char *name)
{
	for (size_t i = 0; i < outcome->connection_count; i++)
		if (outcome->connections[i].inbound == inbound &&
		    text_equal(outcome->connections[i].name, name))
			return &outcome->connections[i];
	return NULL;
}

const struct connection_count *outcome_connect(struct outcome *outcome, bool inbound, const char *name,
					       uint64_t bytes_sent, uint64_t bytes_received)
{
	struct connection_count *entry = find_connection(outcome, inbound, name);

	/* The last two entries are for the rest, one for each direction. */
	if (!entry && outcome->connection_count + 2 >= OUTCOME_MAX_CONNECTIONS) {
		name = THE_REST;
		entry = find_connection(outcome, inbound, name);
	}
	if (!entry) {
		entry = &outcome->connections[outcome->connection_count];
		*entry = (struct connection_count){ .inbound = inbound };
		snprintf(entry->name, sizeof(entry->name), "%s", name);
		outcome->connection_count++;
	}
	entry->count++;
	entry->bytes_sent += bytes_sent;
	entry->bytes_received += bytes_received;
	return entry;
}

bool outcome_met_limit(const struct outcome *outcome, const char *setting)
{
	return find_denial(outcome, DENIAL_LIMIT, setting) != NULL;
}

const char *denial_setting(const struct denial_count *denial)
{
	return denial->kind == DENIAL_SYSCALL ? "allow-syscalls"
	       : denial->kind == DENIAL_HOST  ? "allow-hosts"
					      : denial->name;
}
