/* The config's `linux.seccomp`, checked and turned into numbers. */
#pragma once

#include <seccomp.h>

#include "libocispec/features.h"
#include "linux/seccomp/bpf.h"

#define CALL_ARGUMENTS 6

/* An ABI that this machine's kernel can run. */
struct abi {
	const char *name;
	uint32_t token, audit_arch; /* libseccomp's name for it, and the kernel's */
	uint32_t base, limit;       /* its calls are numbered in order of age from base, and below limit */
	bool wide;                  /* whether arguments have 64 bits */
};

/* All of the conditions must hold. */
struct rule {
	const char *name;
	uint32_t verdict;
	const struct scmp_arg_cmp *conditions;
	size_t condition_count;
};

struct rules {
	uint32_t default_verdict;
	OCI_LIST(struct abi) abis; /* the native one first */
	OCI_LIST(struct rule) list;
};

_must_check_ int rules_parse(const struct oci_seccomp *config, bool native_only, struct rules *rules,
			     struct error *err);
/* The flags for seccomp(2). */
_must_check_ int rules_flags(const struct oci_seccomp *config, unsigned *flags, struct error *err);
void rules_list_names(struct oci_seccomp_features *features);
