#include "policy/profile/settings.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/list.h"
#include "base/spelling.h"
#include "base/text.h"
#include "policy/config/capabilities.h"
#include "policy/config/host_rules.h"

#define KERNEL_MAX_PIDS (4 * 1024 * 1024)

static int read_capability(const char **item, struct error *err)
{
	const char *name = strncasecmp(*item, "CAP_", 4) == 0 ? *item : text_format("CAP_%s", *item);
	int number = capability_number(name);

	/* The libcap that is loaded may know more capabilities than the one that we were built with. */
	if (number < 0 || (size_t)number >= capability_names().count)
		return fail(err, EINVAL, "unknown capability \"%.64s\"; the nearest is %s", *item,
			    nearest_word(name, capability_names()));
	*item = capability_names().items[number];
	return 0;
}

static int read_syscall(const char **item, struct error *err)
{
	if ((*item)[strspn(*item, "abcdefghijklmnopqrstuvwxyz0123456789_")])
		return fail(err, EINVAL, "expected the name of a system call, such as chroot, got \"%.64s\"",
			    *item);
	return 0;
}

static int read_path(const char **item, struct error *err)
{
	if (**item != '/')
		return fail(err, EINVAL, "expected an absolute path, got \"%.200s\"", *item);
	*item = path_clean(*item);
	/* A trailing blank would be trimmed when the saved profile is read back, giving another path. */
	if (!text_equal(*item, text_trim(*item)))
		return fail(err, EINVAL, "the path \"%.200s\" ends in a blank", *item);
	return 0;
}

static int read_host(const char **item, struct error *err)
{
	return host_rule_check(*item, err);
}

static int read_secret(const char **item, struct error *err)
{
	struct secret_rule rule;

	TRY(secret_rule_parse(*item, &rule, err));
	*item = secret_rule_text(&rule);
	return 0;
}

bool inbound_parse(const char *item, uint16_t *host_port, uint16_t *port)
{
	const char *colon = strchr(item, ':');
	uint64_t outside, inside;

	if (!parse_uint(text_copy_part(item, strcspn(item, ":")), UINT16_MAX, &outside) ||
	    !parse_uint(colon ? colon + 1 : item, UINT16_MAX, &inside))
		return false;
	*host_port = (uint16_t)outside;
	*port = (uint16_t)inside;
	return outside != 0 && inside != 0;
}

static int read_port(const char **item, struct error *err)
{
	uint16_t host_port, port;

	if (strcasecmp(*item, INBOUND_ANY) == 0) {
		*item = INBOUND_ANY;
		return 0;
	}
	if (!inbound_parse(*item, &host_port, &port))
		return fail(err, EINVAL,
			    "expected a TCP port from 1 to 65535, HOSTPORT:PORT or any, got \"%.64s\"",
			    *item);
	*item = host_port == port ? text_format("%u", port) : text_format("%u:%u", host_port, port);
	return 0;
}

static bool port_covers(const char *wide, const char *narrow)
{
	(void)narrow;
	return text_equal(wide, INBOUND_ANY);
}

static int read_key(const char **item, struct error *err)
{
	const char *key = text_after(*item, ANNOTATION_PREFIX) ?: *item;
	const struct setting *setting = setting_find(key);

	if (!setting)
		return fail(err, EINVAL, "unknown setting \"%.64s\"; the nearest is \"%s\"", key,
			    nearest_word(key, setting_keys()));
	if (setting->flags & SETTING_NEVER_BY_ANNOTATION)
		return fail(err, EINVAL, "\"%s\" is never set by an annotation; take it off the list", key);
	*item = setting->key;
	return 0;
}

#define AT(member) offsetof(struct settings, member)

/* clang-format off */
const struct setting setting_table[] = {
	{ "network", SETTING_CHOICE, AT(network), "none", "none",
	  "none: a private loopback and nothing else; engine: as configured",
	  SETTING_GUARDS_NETWORK | SETTING_GUARDS_PROCESS, .choices = { "none", "engine" } },
	{ "allow-hosts", SETTING_LIST, AT(allow_hosts), "none", "none",
	  "the only ways out: HOST, *.DOMAIN or an address, each with an optional :PORT (default 443)",
	  SETTING_GUARDS_NETWORK | SETTING_GUARDS_PROCESS, .read_item = read_host, .covers = host_rule_covers },
	{ "inbound", SETTING_LIST, AT(inbound), "none", "none",
	  "TCP ports that can be reached from outside, for a sandbox also HOSTPORT:PORT; any: all that listen at "
	  "a wildcard address",
	  SETTING_GUARDS_NETWORK | SETTING_GUARDS_PROCESS | SETTING_TAKES_NUMBERS, .read_item = read_port,
	  .covers = port_covers },
	{ "proxy", SETTING_PROXY, AT(proxy), "none", "none",
	  "an HTTP proxy for allow-hosts to go through; env: as https_proxy, http_proxy and no_proxy say",
	  SETTING_GUARDS_NETWORK | SETTING_NEVER_BY_ANNOTATION },
	{ "secrets", SETTING_LIST, AT(secrets), "none", "none",
	  "NAME@HOST[:PORT][/HEADER]: $NAME is a placeholder, which becomes the value in requests to that host",
	  SETTING_GUARDS_NETWORK | SETTING_GUARDS_PROCESS | SETTING_NEVER_BY_ANNOTATION, .read_item = read_secret },
	{ "rootfs", SETTING_CHOICE, AT(rootfs), "readonly", "readonly",
	  "readonly; ephemeral: writable, in the scratch space; engine: as configured",
	  SETTING_GUARDS_PROCESS, .choices = { "readonly", "ephemeral", "engine" } },
	{ "scratch", SETTING_SIZE, AT(scratch), "1GiB", "64MiB",
	  "what /tmp, /var/tmp and HOME may hold together", .min = 64 * KIB },
	{ "scratch-exec", SETTING_BOOL, AT(scratch_exec), "true", "false",
	  "whether files there can be executed", SETTING_GUARDS_PROCESS },
	{ "disk", SETTING_SIZE, AT(disk), "10GiB", "1GiB",
	  "what a box's own files and snapshots may hold on disk; watched, not capped", .min = MIB },
	{ "pids", SETTING_COUNT, AT(pids), "1024", "128",
	  "processes and threads", .min = 1, .max = KERNEL_MAX_PIDS },
	{ "memory", SETTING_SIZE, AT(memory), "4GiB", "512MiB",
	  "memory, with no swap on top", .min = MIB },
	{ "cpus", SETTING_FRACTION, AT(cpus), "none", "1",
	  "how many processors' worth of time", .min = 10, .max = 65536000 },
	{ "limits", SETTING_CHOICE, AT(limits), "default", "ceiling",
	  "default: pids, memory and cpus fill in for the config; ceiling: they also cap it",
	  .choices = { "ceiling", "default" } },
	{ "timeout", SETTING_DURATION, AT(timeout), "none", "30s",
	  "wall clock, from the start" },
	{ "cpu-time", SETTING_DURATION, AT(cpu_time), "none", "30s",
	  "of all its processes together" },
	{ "max-output", SETTING_SIZE, AT(max_output), "16MiB", "1MiB",
	  "of each stream that `sandbox --json` captures" },
	{ "user", SETTING_USER, AT(user), "engine", "65534:65534",
	  "who runs a process that was configured as root", SETTING_GUARDS_PROCESS },
	{ "userns", SETTING_CHOICE, AT(userns), "auto", "auto",
	  "private: a user namespace with none of the host's accounts; auto: that, wherever it works; host: none",
	  SETTING_GUARDS_PROCESS, .choices = { "private", "auto", "host" } },
	{ "isolation", SETTING_CHOICE, AT(isolation), "namespaces", "namespaces",
	  "what answers the system calls: the host's kernel, gVisor's, a WebAssembly engine, or a microVM's kernel",
	  SETTING_GUARDS_PROCESS | SETTING_UNORDERED, .choices = { "namespaces", "gvisor", "wasm", "microvm" } },
	{ "isolation-engine", SETTING_PATH, AT(isolation_engine), "none", "none",
	  "the path of runsc, QEMU or the WebAssembly engine; none: look in the system's directories",
	  SETTING_NEVER_BY_ANNOTATION },
	{ "vm-kernel", SETTING_PATH, AT(vm_kernel), "none", "none",
	  "a distribution's kernel for a microVM, with its modules in ../lib/modules; none: the newest in /boot",
	  SETTING_NEVER_BY_ANNOTATION },
	{ "vm-accel", SETTING_CHOICE, AT(vm_accel), "kvm", "kvm",
	  "what runs a microVM: kvm; emulated is for tests, and is no security boundary",
	  SETTING_NEVER_BY_ANNOTATION, .choices = { "kvm", "emulated" } },
	{ "capabilities", SETTING_LIST, AT(capabilities), "none", "none",
	  "capabilities that may be kept", SETTING_GUARDS_PROCESS, .read_item = read_capability },
	{ "seccomp", SETTING_CHOICE, AT(seccomp), "agent", "strict",
	  "the allow-list on top of the engine's filter; engine: only the engine's",
	  SETTING_GUARDS_PROCESS, .choices = { "strict", "agent", "engine" } },
	{ "allow-syscalls", SETTING_LIST, AT(allow_syscalls), "none", "none",
	  "additions to the allow-list", SETTING_GUARDS_PROCESS, .read_item = read_syscall },
	{ "allow-devices", SETTING_LIST, AT(allow_devices), "none", "none",
	  "globs of host devices that a config may add", SETTING_GUARDS_PROCESS, .read_item = read_path },
	{ "allow-mounts", SETTING_LIST, AT(allow_mounts), "none", "none",
	  "host paths that may be mounted whatever they hold", SETTING_GUARDS_PROCESS, .read_item = read_path },
	{ "hide", SETTING_LIST, AT(hide), "none", "none",
	  "container paths to mask, inside volumes too; for a sandbox also the host's paths, and patterns",
	  SETTING_MORE_IS_TIGHTER | SETTING_GUARDS_PROCESS, .read_item = read_path },
	{ "deny-patterns", SETTING_PATTERNS, AT(deny_patterns), "none", "none",
	  "regular expressions, one at a time: a command or code that matches is refused; a guard, and no wall",
	  SETTING_MORE_IS_TIGHTER | SETTING_NEVER_BY_ANNOTATION },
	{ "volume-owner", SETTING_CHOICE, AT(volume_owner), "map", "keep",
	  "map: to a workload that is root, another user's volume appears as its own",
	  SETTING_GUARDS_PROCESS, .choices = { "keep", "map" } },
	{ "audit", SETTING_LOG, AT(audit), "none", "none",
	  "a file, or journal, for one JSON object per event", SETTING_NEVER_BY_ANNOTATION },
	{ "overridable", SETTING_LIST, AT(overridable), "none", "none",
	  "settings that an annotation may loosen", SETTING_NEVER_BY_ANNOTATION, .read_item = read_key },
	{ 0 },
};
/* clang-format on */

const struct setting *setting_find(const char *key)
{
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if (text_equal(setting->key, key))
			return setting;
	return NULL;
}

oci_strings setting_keys(void)
{
	oci_strings keys = { 0 };

	for (const struct setting *setting = setting_table; setting->key; setting++)
		LIST_APPEND(keys, setting->key);
	return keys;
}

const struct setting *settings_first_looser(const struct settings *settings, const struct settings *base,
					    unsigned flags)
{
	for (const struct setting *setting = setting_table; setting->key; setting++)
		if ((setting->flags & flags) && setting_loosens(setting, settings, base))
			return setting;
	return NULL;
}
