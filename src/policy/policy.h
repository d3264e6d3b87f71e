/*
 * The policy is the whole result of a profile: everything that a container is built from and held to.
 * It has no descriptors, so it can be saved. Nothing changes it but `update`, through the profile.
 */
#pragma once

#include "base/error.h"
#include "base/file_id.h"
#include "libocispec/oci.h"
#include "policy/config/private_ids.h"
#include "policy/config/secret_rules.h"

#define POLICY_FORMAT 2 /* the newest; format 2 adds the isolation */

/* Where the gateway answers look-ups, inside the private network. */
#define GATEWAY_RESOLVER "198.19.0.1"
#define MOST_INBOUND_PORTS 256

/* In order of looseness. */
enum syscall_list {
	SYSCALLS_STRICT,
	SYSCALLS_AGENT,
	SYSCALLS_ENGINE,
};

/* What answers the workload's system calls. */
enum isolation {
	ISOLATION_NAMESPACES,
	ISOLATION_GVISOR,
	ISOLATION_WASM,
	ISOLATION_MICROVM,
};
#define ISOLATION_COUNT (ISOLATION_MICROVM + 1)

/* What a filter answers when a process asks for a seccomp listener. */
enum listener_treatment {
	LISTENERS_DENIED,
	LISTENERS_ALLOWED,
	LISTENERS_UNKNOWN, /* EINVAL, as on a kernel without them */
};

struct syscall_policy {
	bool enforced; /* false leaves only the engine's filter */
	enum syscall_list list;
	oci_strings additions;
	bool drops_setuid; /* the monitor carries out a chmod that asks for the setuid bit, without the bit */
	enum listener_treatment listeners; /* always denied to a workload, and so not saved */
};

/* One tmpfs behind every writable place of a read-only root. */
struct scratch {
	uint64_t size; /* 0 for no limit */
	bool executable;
	/* Each place keeps showing the image's files. */
	oci_strings directories; /* world-writable, such as /tmp */
	bool has_run;            /* /run, and HOME below, keep the image's owner and mode */
	const char *home;        /* NULL for none */
	bool in_engine_root;     /* mounted where the engine sees it, and not only in the container */
};

enum root_kind {
	ROOT_AS_GIVEN,
	ROOT_OVERLAY, /* changes go to the scratch space */
	ROOT_EMPTY,   /* the config's root is only a place to mount it on */
};

/* A link if `link` is set, otherwise a file that holds `text`. */
struct root_file {
	const char *path, *link, *text;
};

struct root_recipe {
	enum root_kind kind;
	OCI_LIST(struct root_file) files; /* only for ROOT_EMPTY */
};

/* The bind mount at `destination` is the lower layer of an overlay, whose upper one is the box's files/NAME.
 */
struct layer {
	const char *destination, *name;
};
typedef OCI_LIST(struct layer) layer_list;

/* A box is a sandbox that stays. Its scratch space, but for /run, is on disk too. */
struct box_policy {
	const char *directory; /* on the host; NULL unless the container is a box */
	layer_list layers;
};

/* The user namespace of `userns`. */
struct users_policy {
	struct private_ids ids;
	bool owns_network; /* so that capabilities count there */
};

/* What a container is given in place of its secrets. All that share a network have the same. */
struct secrets_policy {
	secret_list list;
	const char *authority; /* the CA's certificate; `create` fills it in when it starts tls-proxy */

	/* Only set-up needs these, so they are not saved. */
	oci_strings also_trusted; /* the bundles that the config's variables named */
	const char *hosts_bundle; /* the text of the host's */
};

/* The settings that need a monitor. Times are 0 for no limit. */
struct monitor_policy {
	uint64_t timeout_ms, cpu_time_ms;
	uint64_t idle_ms, disk; /* of a box, whose other two times are each command's */
	const char *audit;
	bool reports; /* it hears of denied calls, and counts them and the usage */
	bool deaf;    /* ... but not of the calls, since the container cannot have a listener */
	bool drops_setuid;
	oci_strings allow_hosts;          /* with the hosts of `secrets` */
	oci_strings secrets;              /* the setting, if the gateway is this container's */
	oci_ids inbound, inbound_outside; /* each port inside, and the one that leads to it */
	bool inbound_any;
};

#define MONITOR_DEAF_TEXT                                                                              \
	"system calls are filtered, but denials go unreported and a setuid chmod fails: agentbox has " \
	"inherited a seccomp listener, and the kernel allows only one"

/* A mount's source as the profile saw it. */
struct judged_source {
	struct file_id id; /* zero unless the mount is a bind */
	bool owner_as_root;

	/* Only set-up needs these, so they are not saved. */
	bool guarded;     /* agentbox's own directories in it are masked */
	bool id_mapped;   /* with the user namespace of `userns` */
	oci_strings pins; /* from its top: the directories and links that cannot be renamed or removed */
};

/* What the caller's service manager adds to the first process, and not to those of `exec`. */
struct service_policy {
	oci_strings env;              /* for socket activation */
	const char *notify_directory; /* on the host; it will hold the container's NOTIFY_SOCKET */
};

#define KVM_MAJOR 10
#define KVM_MINOR 232

/* What a microVM takes from the host beside QEMU. */
struct vm_files {
	const char *virtiofsd, *kernel;
	oci_strings modules;    /* in the order in which they load */
	oci_strings host_paths; /* all that the two programs may see of the host */
	uint32_t host_cpus;
};

/* Only set-up needs this, so it is not saved. */
struct vm_policy {
	struct vm_files files;
	bool is_emulated;
	uint64_t memory;
	uint32_t cpus;
	oci_ids loopback_ports; /* of `allow-hosts`, at 127.0.0.1 */
};

enum change_kind {
	CHANGE_REWRITE,
	CHANGE_REFUSAL,
	CHANGE_NOTE,
};

struct change {
	enum change_kind kind;
	const char *setting; /* NULL if no setting lifts it */
	const char *text;
};
typedef OCI_LIST(struct change) change_list;

struct policy {
	const struct profile *profile; /* with the config's annotations applied */
	struct oci_config config;
	change_list changes;
	struct service_policy service;
	bool no_pivot;

	/* What an OCI config cannot say. All of it is zero under the `oci` profile. */
	bool hardened;
	bool sandbox; /* process 1 is agentbox's init, and the container ends with its one command */
	/* It is in a user namespace of `userns`, in which no id is one of the host's accounts. */
	bool private_users;
	struct users_policy users;
	/* The workload gets a loopback-only namespace, whichever one the config names. */
	bool private_network;
	bool gateway_resolves; /* names are looked up through the gateway */
	enum isolation isolation;
	const char *isolation_engine; /* on the host, without links; NULL under `namespaces` */
	/* Only set-up needs these two, so they are not saved. */
	OCI_LIST(struct oci_mount) engine_files; /* bound once everything else has been mounted */
	bool holds_pod;              /* it is a pod's pause container, whose program the wall cannot run */
	uint64_t wall_pids;          /* the limit behind the wall, if the cgroup has a higher one; or 0 */
	bool wall_uses_host_network; /* the host's sockets, and not a network stack of its own */
	struct vm_policy vm;
	struct root_recipe root;
	struct scratch scratch;
	struct box_policy box;
	struct monitor_policy monitor;
	struct secrets_policy secrets;
	struct syscall_policy syscalls;
	OCI_LIST(struct judged_source) judged_sources; /* one for each of the config's mounts */
};

/* Fails with the first refusal, if there is one. */
_must_check_ int policy_check(const struct policy *policy, struct error *err);

bool policy_needs_gateway(const struct policy *policy);
bool policy_needs_monitor(const struct policy *policy);
/* Whether its wall has a kernel of its own, so that wall-proxy stands on the host for each process. */
bool policy_has_wall_proxy(const struct policy *policy);

struct json *policy_to_json(const struct policy *policy);
/* A format newer than this release's is -EPROTONOSUPPORT. */
_must_check_ int policy_from_json(const char *name, const struct json *root, struct policy *policy,
				  struct error *err);

extern const struct schema root_recipe_schema, layer_schema, box_policy_schema, monitor_policy_schema;
