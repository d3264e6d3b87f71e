/* Seccomp filters: compiled on the host, loaded in the container. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/error.h"
#include "libocispec/features.h"
#include "libocispec/oci.h"
#include "policy/policy.h"

struct filter {
	const struct sock_filter *code; /* NULL for no filter */
	size_t length;
	unsigned flags; /* SECCOMP_FILTER_FLAG_* */
};

/* Stacked, never merged. Between two errnos the filter loaded last wins, so the profile's goes last. */
struct filters {
	struct filter engine, profile;
};

_must_check_ int filters_compile(const struct oci_seccomp *engine, const struct syscall_policy *policy,
				 struct filters *filters, struct error *err);

/* Makes no call but seccomp(2). `listener` is the notification descriptor, or -1 if the filter wants none. */
_must_check_ int filter_load(const struct filter *filter, int *listener, struct error *err);

/*
 * As filters_compile, for a container with a monitor: the profile's filter wants a listener and notifies it
 * of each denial worth reporting, and the engine's leaves those calls to it. The kernel allows a process one
 * listener, so if the engine's filter wants it, the result is that of filters_compile.
 */
_must_check_ int filters_compile_watched(const struct oci_seccomp *engine,
					 const struct syscall_policy *policy, struct filters *filters,
					 struct error *err);

/* As filters_compile, for a kernel whose seccomp(2) takes no flags. */
_must_check_ int filters_compile_unflagged(const struct oci_seccomp *engine,
					   const struct syscall_policy *policy, struct filters *filters,
					   struct error *err);

/* Whether this process is under a filter that has one, as WSL2 installs for mirrored networking. */
bool filter_listener_is_inherited(void);

struct denial {
	const char *name;
	int code; /* the errno to answer with */
};

/* What a notification from the profile's filter is about. */
struct denial denial_describe(const struct seccomp_data *call);

struct oci_seccomp_features filter_features(void);
/* Such as "2.5.4", or NULL if libseccomp is not installed. */
const char *filter_library_version(void);
