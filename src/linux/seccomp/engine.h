/* The config's filter as BPF. */
#pragma once

#include "linux/seccomp/filter.h"

/* With `native_only`, calls of any other ABI get ENOSYS, whatever the config's architectures. */
_must_check_ int engine_compile(const struct oci_seccomp *config, bool native_only, struct filter *filter,
				struct error *err);
