/* The agent and strict lists as BPF. */
#pragma once

#include "linux/seccomp/bpf.h"

/* Where the program goes once it has decided. */
struct outcomes {
	bpf_label allowed;
	bpf_label denied;      /* EPERM, and worth reporting */
	bpf_label setuid;      /* a chmod that asks for that bit */
	bpf_label listener;    /* a request for one; never a notification */
	bpf_label no_protocol; /* EPROTONOSUPPORT */
	bpf_label missing;     /* ENOSYS */
};

_must_check_ int list_emit(bpf_draft *draft, const struct syscall_policy *policy, const struct outcomes *to,
			   bpf_label *start, struct error *err);
