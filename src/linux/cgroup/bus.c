#include "linux/cgroup/bus.h"

#include <ctype.h>
#include <dlfcn.h>
#include <string.h>
#include <systemd/sd-bus.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "sys/file.h"

#define TIMEOUT_MS 60000
#define SERVICE "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"

/* clang-format off */
#define FUNCTIONS(X) \
	X(new) X(set_address) X(set_bus_client) X(start) X(is_ready) X(close_unref) X(call) X(process) X(wait) \
	X(match_signal_async) X(error_free) X(message_new_method_call) X(message_append) X(message_append_basic) \
	X(message_open_container) X(message_close_container) X(message_read) X(message_unref)
/* clang-format on */
#define DECLARE(name) __typeof__(&sd_bus_##name) name;
#define DESCRIBE(name) { "sd_bus_" #name, &sd.name },

static struct {
	FUNCTIONS(DECLARE)
} sd;

int bus_load_library(struct error *err)
{
	static const struct {
		const char *name;
		void *slot;
	} functions[] = { FUNCTIONS(DESCRIBE) };
	void *library = dlopen("libsystemd.so.0", RTLD_LAZY | RTLD_LOCAL);

	if (!library)
		return fail(err, ELIBACC,
			    "cannot load libsystemd.so.0: install it, or use the cgroupfs manager");
	FOR_EACH_IN_ARRAY (function, functions) {
		void *address = dlsym(library, function->name);

		if (!address)
			return fail(err, ELIBBAD, "libsystemd lacks %s: version 246 or later is needed",
				    function->name);
		memcpy(function->slot, &address, sizeof(address));
	}
	return 0;
}

static void message_free(sd_bus_message **message)
{
	if (*message)
		sd.message_unref(*message);
}

#define _cleanup_message_ _cleanup_(message_free)

void bus_close(struct bus *bus)
{
	if (bus->connection)
		sd.close_unref(bus->connection);
	bus->connection = NULL;
}

static uint64_t usec_left(const struct bus *bus)
{
	int64_t left = bus->deadline_ms - monotonic_ms();

	return left > 0 ? (uint64_t)left * 1000 : 0;
}

/* Handles one message, or waits for one. Fails with a negative errno. */
static int advance(struct bus *bus)
{
	int result = usec_left(bus) > 0 ? sd.process(bus->connection, NULL) : -ETIMEDOUT;

	if (result == 0)
		result = sd.wait(bus->connection, usec_left(bus));
	return result == -EINTR ? 0 : result;
}

static int on_job_removed(sd_bus_message *message, void *context, sd_bus_error *error)
{
	const char *job, *unit, *result;
	struct bus *bus = context;
	uint32_t id;

	(void)error;
	if (sd.message_read(message, "uoss", &id, &job, &unit, &result) >= 0 && text_equal(job, bus->job))
		bus->job_result = text_copy(result);
	return 0;
}

/*
 * With `direct`, systemd's private socket, which saves the round trips through the D-Bus daemon. NULL for a
 * user's manager if there is no runtime directory.
 */
static const char *socket_path(bool user_manager, bool direct)
{
	const char *directory = user_manager ? host_runtime_directory() : "/run";
	const char *through_daemon = user_manager ? "bus" : "dbus/system_bus_socket";

	return directory ? text_format("%s/%s", directory, direct ? "systemd/private" : through_daemon)
			 : NULL;
}

bool bus_exists(bool user_manager)
{
	const char *path = socket_path(user_manager, true);

	return path && access(path, F_OK) == 0;
}

static int connect_to(struct bus *bus, bool direct)
{
	struct builder address = { 0 };

	builder_format(&address, "unix:path=");
	for (const char *c = socket_path(bus->user_manager, direct); *c; c++)
		builder_format(&address, isalnum((unsigned char)*c) ? "%c" : "%%%02x", (unsigned char)*c);
	bus_close(bus);
	TRY(sd.new(&bus->connection));
	TRY(sd.set_address(bus->connection, builder_text(&address)));
	TRY(sd.set_bus_client(bus->connection, !direct));
	TRY(sd.start(bus->connection));
	TRY(sd.match_signal_async(bus->connection, NULL, direct ? NULL : SERVICE, MANAGER_PATH, MANAGER,
				  "JobRemoved", on_job_removed, NULL, bus));
	while (sd.is_ready(bus->connection) <= 0)
		TRY(advance(bus));
	return 0;
}

/*
 * Engines take "no such file" and "permission denied" in an error to mean that the container's command could
 * not be run, so these two causes are worded differently.
 */
static const char *connection_problem(int code)
{
	if (code == -ENOENT)
		return "it has no socket";
	return code == -EACCES || code == -EPERM ? "it refuses this user" : errno_text(code);
}

int bus_open(bool user_manager, struct bus *bus, struct error *err)
{
	*bus = (struct bus){ .deadline_ms = monotonic_ms() + TIMEOUT_MS, .user_manager = user_manager };
	if (!socket_path(user_manager, true))
		return fail(
			err, ENOTCONN,
			"cannot reach the user's systemd: set XDG_RUNTIME_DIR, or use the cgroupfs manager");
	TRY(bus_load_library(err));

	int result = connect_to(bus, true);

	if (result == 0 || connect_to(bus, false) == 0)
		return 0;
	return fail(err, ENOTCONN, "cannot reach %s at %s (%s): %s, or use the cgroupfs manager",
		    user_manager ? "the user's systemd" : "systemd", socket_path(user_manager, true),
		    connection_problem(result),
		    user_manager ? "log in or run \"loginctl enable-linger\""
				 : "check that it runs this host");
}

static int append_value(sd_bus_message *message, const struct variant *value);

static int append_container(sd_bus_message *message, char kind, const char *contents,
			    const struct variant *value)
{
	TRY(sd.message_open_container(message, kind, contents));
	FOR_EACH (child, value->children)
		TRY(append_value(message, child));
	return sd.message_close_container(message);
}

static int append_value(sd_bus_message *message, const struct variant *value)
{
	const char *type = value->type;

	switch (*type) {
	case 'a':
		return append_container(message, 'a', type + 1, value);
	case '(':
		return append_container(message, 'r', text_copy_part(type + 1, strlen(type) - 2), value);
	case 'v':
		return append_container(message, 'v', value->children.items->type, value);
	case 's':
	case 'o':
	case 'g':
		return sd.message_append_basic(message, *type, value->text);
	case 'd':
		return sd.message_append_basic(message, *type, &value->real);
	case 'x':
	case 't':
		return sd.message_append_basic(message, *type, &value->number);
	default: /* narrower integers are passed as an int */
		return sd.message_append(message, type, (uint32_t)value->number);
	}
}

static int call(struct bus *bus, const char *path, const char *interface, const char *method,
		struct variant arguments, sd_bus_message **reply, struct error *err)
{
	_cleanup_message_ sd_bus_message *message = NULL;
	sd_bus_error refusal = SD_BUS_ERROR_NULL;
	int result = sd.message_new_method_call(bus->connection, &message, SERVICE, path, interface, method);

	FOR_EACH (argument, arguments.children)
		if (result >= 0)
			result = append_value(message, argument);
	if (result < 0)
		return fail_code(err, result, "cannot encode the request to systemd");
	result = sd.call(bus->connection, message, usec_left(bus) ?: 1, &refusal, reply);
	if (result >= 0)
		return 0;
	if (result == -ETIMEDOUT && usec_left(bus) < 1000000)
		result = fail(err, ETIMEDOUT, "systemd gave no answer in %d s: see \"systemctl%s status\"",
			      TIMEOUT_MS / 1000, bus->user_manager ? " --user" : "");
	else if (result == -ETIMEDOUT || result == -ECONNRESET || result == -ENOTCONN)
		result = fail(err, ECONNRESET,
			      "systemd left without an answer, perhaps to restart: try again");
	else if (text_equal(refusal.name, SERVICE ".NoSuchUnit"))
		result = fail(err, ENOENT, "systemd says: %s", refusal.message ?: "no such unit");
	else if (text_equal(refusal.name, SERVICE ".UnitExists"))
		result = fail(err, EEXIST, "the unit exists already");
	else
		result = fail(err, EIO, "systemd says: %s", refusal.message ?: errno_text(result));
	sd.error_free(&refusal);
	return result;
}

static int run_job(struct bus *bus, const char *method, struct variant arguments, struct error *err)
{
	_cleanup_message_ sd_bus_message *reply = NULL;
	const char *job = NULL, *flag = bus->user_manager ? " --user" : "";

	TRY(call(bus, MANAGER_PATH, MANAGER, method, arguments, &reply, err));

	int result = sd.message_read(reply, "o", &job);

	bus->job = text_copy(job ?: "");
	bus->job_result = NULL;
	while (result >= 0 && !bus->job_result)
		result = advance(bus);
	if (result < 0)
		return fail(err, EIO, "systemd's job did not finish (%s): see \"systemctl%s list-jobs\"",
			    errno_text(result), flag);
	if (!text_equal(bus->job_result, "done"))
		return fail(err, EIO, "systemd's job ended as \"%s\": see \"journalctl%s -e\"",
			    bus->job_result, flag);
	return 0;
}

static int get_text(struct bus *bus, const char *path, const char *interface, const char *property,
		    const char **text, struct error *err)
{
	_cleanup_message_ sd_bus_message *reply = NULL;
	const char *value;

	TRY(call(bus, path, "org.freedesktop.DBus.Properties", "Get",
		 variant_pair(variant_text(text_format(SERVICE ".%s", interface)), variant_text(property)),
		 &reply, err));
	if (sd.message_read(reply, "v", "s", &value) <= 0)
		return fail(err, EBADMSG, "systemd's %s is not text", property);
	*text = text_copy(value);
	return 0;
}

static struct variant only(const char *unit)
{
	struct variant arguments = { 0 };

	LIST_APPEND(arguments.children, variant_text(unit));
	return arguments;
}

int bus_get_text(struct bus *bus, const char *unit, const char *interface, const char *property,
		 const char **text, struct error *err)
{
	_cleanup_message_ sd_bus_message *reply = NULL;
	const char *path;

	if (!unit)
		return get_text(bus, MANAGER_PATH, interface, property, text, err);
	TRY(call(bus, MANAGER_PATH, MANAGER, "GetUnit", only(unit), &reply, err));
	if (sd.message_read(reply, "o", &path) <= 0)
		return fail(err, EBADMSG, "systemd gave no path for %s", unit);
	return get_text(bus, path, interface, property, text, err);
}

static int add_properties(struct bus *bus, unit_properties properties, struct variant *arguments,
			  struct error *err)
{
	struct variant list = { .type = "a(sv)" };
	uint64_t version = UINT64_MAX;
	const char *text = NULL;

	FOR_EACH (property, properties) {
		struct variant boxed = { .type = "v" };

		if (property->since && !text) {
			TRY(bus_get_text(bus, NULL, "Manager", "Version", &text, err));
			text += strcspn(text, "0123456789");
			if (!parse_uint(text_copy_part(text, strspn(text, "0123456789")), UINT32_MAX,
					&version))
				version = UINT64_MAX;
		}
		/* Skip a property that this systemd is too old for. It leaves that file alone. */
		if (version < property->since)
			continue;
		LIST_APPEND(boxed.children, property->value);
		LIST_APPEND(list.children, variant_pair(variant_text(property->name), boxed));
	}
	LIST_APPEND(arguments->children, list);
	return 0;
}

int bus_start_unit(struct bus *bus, const char *unit, unit_properties properties, struct error *err)
{
	struct variant arguments = variant_pair(variant_text(unit), variant_text("replace"));

	TRY(add_properties(bus, properties, &arguments, err));
	LIST_APPEND(arguments.children, (struct variant){ .type = "a(sa(sv))" });
	return run_job(bus, "StartTransientUnit", arguments, err);
}

int bus_stop_unit(struct bus *bus, const char *unit, struct error *err)
{
	return run_job(bus, "StopUnit", variant_pair(variant_text(unit), variant_text("replace")), err);
}

int bus_reset_failed_unit(struct bus *bus, const char *unit, struct error *err)
{
	return call(bus, MANAGER_PATH, MANAGER, "ResetFailedUnit", only(unit), NULL, err);
}

int bus_set_properties(struct bus *bus, const char *unit, unit_properties properties, struct error *err)
{
	struct variant arguments = variant_pair(variant_text(unit), variant_number("b", true));

	TRY(add_properties(bus, properties, &arguments, err));
	return call(bus, MANAGER_PATH, MANAGER, "SetUnitProperties", arguments, NULL, err);
}
