/* Seccomp filters: compiled on the host, loaded in the container. */
#pragma once

#include <linux/filter.h>

#include "base/error.h"
#include "config/extras.h"
#include "libocispec/oci.h"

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
