/* The settings of a hardened profile. One table gives each its key, its annotation and its flag. */
#pragma once

#include "base/error.h"
#include "libocispec/json.h"
#include "policy/policy.h"

#define ANNOTATION_PREFIX "agentbox."
#define NO_LIMIT 0
#define INBOUND_ANY "any"

/* Each enum lists its choices from the strictest to the loosest, and setting_loosens relies on that. */
enum network_choice {
	NETWORK_NONE,
	NETWORK_ENGINE,
};

enum rootfs_choice {
	ROOTFS_READONLY,
	ROOTFS_EPHEMERAL,
	ROOTFS_ENGINE,
};

enum limits_choice {
	LIMITS_CEILING,
	LIMITS_DEFAULT,
};

enum volume_owner_choice {
	VOLUME_OWNER_KEEP,
	VOLUME_OWNER_MAP,
};

enum userns_choice {
	USERNS_PRIVATE,
	USERNS_AUTO,
	USERNS_HOST,
};

enum vm_accel_choice {
	VM_ACCEL_KVM,
	VM_ACCEL_EMULATED,
};

struct user_choice {
	bool set; /* false leaves the user to the engine */
	uint32_t uid, gid;
};

struct settings {
	enum network_choice network;
	oci_strings allow_hosts, inbound, secrets;
	const char *proxy; /* a URL, "env", or NULL. Its text and JSON lack the password. */
	enum rootfs_choice rootfs;
	uint64_t scratch;
	bool scratch_exec;
	uint64_t disk;
	uint64_t pids, memory;
	uint64_t cpus; /* in thousandths */
	enum limits_choice limits;
	uint64_t timeout, cpu_time; /* in milliseconds */
	uint64_t max_output;
	struct user_choice user;
	enum userns_choice userns;
	enum isolation isolation;
	const char *isolation_engine; /* a path, or NULL to look in the system's directories */
	const char *vm_kernel;        /* a path, or NULL for the newest in /boot */
	enum vm_accel_choice vm_accel;
	oci_strings capabilities;
	enum syscall_list seccomp;
	oci_strings allow_syscalls, allow_devices, allow_mounts, hide;
	oci_strings deny_patterns;
	enum volume_owner_choice volume_owner;
	const char *audit; /* a path, "journal", or NULL */
	oci_strings overridable;
};

enum setting_kind {
	SETTING_CHOICE,
	SETTING_BOOL,
	SETTING_SIZE,
	SETTING_COUNT,
	SETTING_FRACTION,
	SETTING_DURATION,
	SETTING_USER,
	SETTING_LIST,
	SETTING_PATTERNS, /* a list that is added to, and whose text is a single item */
	SETTING_LOG,
	SETTING_PATH,
	SETTING_PROXY,
};

enum setting_flags {
	SETTING_MORE_IS_TIGHTER = 1 << 0,
	SETTING_NEVER_BY_ANNOTATION = 1 << 1,
	SETTING_GUARDS_NETWORK = 1 << 2, /* matters to containers that share a network */
	SETTING_GUARDS_PROCESS = 1 << 3, /* matters to containers that share processes or memory */
	SETTING_TAKES_NUMBERS = 1 << 4,  /* a list whose items need no quotes in JSON */
	SETTING_UNORDERED = 1 << 5,      /* no choice is stricter than another, so any change is looser */
};

struct setting {
	const char *key;
	enum setting_kind kind;
	size_t offset;
	const char *agent, *strict; /* its value in the built-in profiles */
	const char *meaning;
	unsigned flags;
	const char *choices[5];
	uint64_t min, max; /* of a number; a max of 0 is as large as fits */
	/* Checks one item of a list, and gives its canonical spelling. */
	int (*read_item)(const char **item, struct error *err);
	/* Whether one item allows all that another does; NULL if only an equal one can. */
	bool (*covers)(const char *wide, const char *narrow);
};

/* Ends with a zeroed entry. */
extern const struct setting setting_table[];

/* An item of `inbound`, unless it is `any`. The two ports are equal unless it is HOSTPORT:PORT. */
_must_check_ bool inbound_parse(const char *item, uint16_t *host_port, uint16_t *port);

/* `allow-hosts`, and the hosts of `secrets`. */
oci_strings settings_reachable_hosts(const struct settings *settings);

/* NULL if there is none. */
const struct setting *setting_find(const char *key);
oci_strings setting_keys(void);

/* Lists are comma-separated. An error does not name the key, which each caller spells in its own way. */
_must_check_ int setting_set(const struct setting *setting, const char *text, struct settings *settings,
			     struct error *err);
_must_check_ int setting_set_json(const struct setting *setting, const struct json *value,
				  struct settings *settings, struct error *err);

const char *setting_text(const struct setting *setting, const struct settings *settings);
struct json *setting_json(const struct setting *setting, const struct settings *settings);

/* Whether, for this one setting, `settings` allows anything that `base` does not. */
bool setting_loosens(const struct setting *setting, const struct settings *settings,
		     const struct settings *base);
/* The first setting that has one of `flags` and is looser than in `base`, or NULL. */
const struct setting *settings_first_looser(const struct settings *settings, const struct settings *base,
					    unsigned flags);
