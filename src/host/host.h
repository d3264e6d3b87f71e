/* Who the caller is, and what kind of machine this is. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "libocispec/types.h"

#define SYSTEM_DATA_DIRECTORY "/var/lib/agentbox"
#define USER_DATA_HOME ".local/share"

bool host_kernel_is_at_least(const char *version);
_must_check_ int host_check_kernel(struct error *err);

/* The first answer is kept, even in a child that has entered another since. */
bool host_in_user_namespace(void);
/* Anyone but the real root: an ordinary user, or root inside a rootless engine's user namespace. */
bool host_rootless(void);
/* The caller's uid one level out, if it is in a user namespace. */
uid_t host_outer_uid(void);
/* Whether the caller's user namespace shows this for an owner that it does not map, such as the real root. */
bool host_owner_is_unmapped(uid_t owner);
/* /run for the real root; otherwise $XDG_RUNTIME_DIR, or NULL without one. */
const char *host_runtime_directory(void);

/* Ours, below that; or NULL. */
const char *host_state_directory(void);
/* For a user who has none. */
const char *host_fallback_state_directory(void);
/* Where boxes and images are kept. It need not exist. */
_must_check_ int host_data_directory(const char **path, struct error *err);
/* The variables, as NAME=VALUE, that lead to the user's own directories and systemd. */
oci_strings host_session_variables(void);
/* In a helper whose request carried them. */
_must_check_ int host_adopt_session_variables(oci_strings variables, struct error *err);

/* The caller's hard RLIMIT_NPROC. */
struct oci_uint host_most_tasks(void);
bool host_maps_group(gid_t gid);
/* Fails for a root that cannot make namespaces. */
_must_check_ int host_check_privilege(struct error *err);

bool host_runs_systemd(void);
bool host_has_apparmor(void);
bool host_has_selinux(void);
