/*
 * Checks a config's device nodes and cgroup device rules against the profile. Devices are compared by number,
 * since a config can give a device any path.
 */
#include <inttypes.h>
#include <string.h>

#include "policy/profile/rewrite.h"

#define ANY (-1)
#define REMEDY "list its host path in \"allow-devices\" to accept the risk"

/* null, zero, full, random, urandom, tty and ptmx. */
static const struct device_number usual_devices[] = {
	{ 'c', 1, 3 }, { 'c', 1, 5 }, { 'c', 1, 7 }, { 'c', 1, 8 },
	{ 'c', 1, 9 }, { 'c', 5, 0 }, { 'c', 5, 2 },
};
/* Engines also send cgroup rules for /dev/console and /dev/net/tun, but no nodes for them. */
static const struct device_number console = { .type = 'c', .major = 5, .minor = 1 };
static const struct device_number tun = { .type = 'c', .major = 10, .minor = 200 };
static const int64_t pty_major = 136;

static bool same_device(struct device_number a, struct device_number b)
{
	return a.type == b.type && a.major == b.major && a.minor == b.minor;
}

bool device_is_allowed(const struct rewrite *rewrite, struct device_number device)
{
	FOR_EACH_IN_ARRAY (usual, usual_devices)
		if (same_device(*usual, device))
			return true;
	FOR_EACH (allowed, rewrite->facts->allowed_devices)
		if (same_device(*allowed, device))
			return true;
	return false;
}

static const char *number_text(int64_t number)
{
	return number == ANY ? "*" : text_format("%" PRId64, number);
}

static const char *device_text(struct device_number device)
{
	return text_format("%c %s:%s", device.type, number_text(device.major), number_text(device.minor));
}

static struct device_number device_of(const char *type, struct oci_int major, struct oci_int minor)
{
	struct device_number device = { .type = 'a',
					.major = major.set ? major.value : ANY,
					.minor = minor.set ? minor.value : ANY };

	if (!text_empty(type))
		device.type = type[0] == 'u' ? 'c' : type[0];
	return device;
}

/*
 * A rule that allows only mknod ("m") is harmless, since the node cannot be opened. The exception is type
 * "a", which cgroup v1 takes to mean all access to every device.
 */
static bool rule_is_harmless(const struct oci_device_rule *rule, struct device_number device)
{
	return !rule->allow || (device.type != 'a' && text_equal(rule->access, "m")) ||
	       same_device(device, console) || (device.type == 'c' && device.major == pty_major);
}

void rewrite_devices(struct rewrite *rewrite)
{
	struct oci_linux *linux_ = &rewrite->config.linux_;
	__typeof__(linux_->resources.devices) kept = { 0 };

	FOR_EACH (node, linux_->devices) {
		struct device_number device = device_of(node->type, node->major, node->minor);

		if (device.type != 'p' && !device_is_allowed(rewrite, device))
			refuse(rewrite, "allow-devices", "the device %.200s (%s); " REMEDY, node->path,
			       device_text(device));
	}
	FOR_EACH (rule, linux_->resources.devices) {
		struct device_number device = device_of(rule->type, rule->major, rule->minor);

		if (rule_is_harmless(rule, device) || device_is_allowed(rewrite, device))
			LIST_APPEND(kept, *rule);
		else if (same_device(device, tun))
			changed(rewrite, "allow-devices", "dropped the device rule for /dev/net/tun");
		else if (device.type == 'a' || device.major == ANY || device.minor == ANY)
			refuse(rewrite, "allow-devices",
			       "the device rule \"%s\": it has a wildcard; add each device by itself, and "
			       "list it in \"allow-devices\"",
			       device_text(device));
		else
			refuse(rewrite, "allow-devices", "the rule for the device %s; " REMEDY,
			       device_text(device));
	}
	if (kept.count != linux_->resources.devices.count)
		linux_->resources.devices = kept;
}
