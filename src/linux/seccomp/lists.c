/*
 * Compiles the profile's allow-lists to BPF, as a binary search over ranges of call numbers. No argument is
 * read until the call is known, so the kernel's seccomp action cache can see which calls are always allowed
 * and skip the filter for them.
 *
 * Every argument tested here is 32 bits wide in the kernel, which ignores the rest of the register. The
 * filter must ignore it too, or setting a high bit would get round the test.
 */
#include "linux/seccomp/lists.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "linux/seccomp/calls.h"

/* In clone's flags, the bit of CLONE_NEWTIME belongs to the exit signal. */
#define CLONE_NAMESPACES                                                                              \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
	 CLONE_NEWNET)
#define CREATING_FLAGS (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define SOCKET_TYPE_MASK 0xf

static bpf_label deny_bits(bpf_draft *draft, unsigned argument, uint32_t bits, const struct outcomes *to)
{
	return bpf_if(draft, WORD_LOW(argument), BPF_JSET, bits, to->denied, to->allowed);
}

/* Test the mode only if the flags create a file. Otherwise that argument is unused and may hold anything. */
static bpf_label check_creation(bpf_draft *draft, unsigned mode, const struct outcomes *to)
{
	return bpf_if(draft, WORD_LOW(mode - 1), BPF_JSET, CREATING_FLAGS,
		      deny_bits(draft, mode, S_ISUID, to), to->allowed);
}

static bpf_label check_netlink(bpf_draft *draft, const struct outcomes *to)
{
	static const uint32_t protocols[] = { NETLINK_ROUTE, NETLINK_SOCK_DIAG, NETLINK_KOBJECT_UEVENT };
	/* su and useradd carry on without an audit socket only if the kernel seems to have none. */
	bpf_label next = bpf_branch(draft, BPF_JEQ, NETLINK_AUDIT, to->no_protocol, to->denied);

	FOR_EACH_IN_ARRAY (protocol, protocols)
		next = bpf_branch(draft, BPF_JEQ, *protocol, to->allowed, next);
	return bpf_load(draft, WORD_LOW(2), next);
}

/* The kernel turns an AF_INET socket of type SOCK_PACKET into an AF_PACKET one. */
static bpf_label check_inet(bpf_draft *draft, const struct outcomes *to)
{
	bpf_label next = bpf_branch(draft, BPF_JEQ, SOCK_PACKET, to->denied, to->allowed);

	return bpf_load(draft, WORD_LOW(1),
			bpf_step(draft, BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_MASK, next));
}

static bpf_label check_socket(bpf_draft *draft, const struct outcomes *to)
{
	bpf_label inet = check_inet(draft, to);
	bpf_label next = bpf_branch(draft, BPF_JEQ, AF_NETLINK, check_netlink(draft, to), to->denied);

	next = bpf_branch(draft, BPF_JEQ, AF_INET6, to->allowed, next);
	next = bpf_branch(draft, BPF_JEQ, AF_INET, inet, next);
	return bpf_if(draft, WORD_LOW(0), BPF_JEQ, AF_UNIX, to->allowed, next);
}

static bpf_label check_ioctl(bpf_draft *draft, const struct outcomes *to)
{
	return bpf_if(draft, WORD_LOW(1), BPF_JEQ, TIOCSTI, to->denied,
		      bpf_branch(draft, BPF_JEQ, TIOCLINUX, to->denied, to->allowed));
}

static void emit_treatments(bpf_draft *draft, const struct outcomes *to, bpf_label labels[TREATMENT_COUNT])
{
	labels[TREAT_MISSING] = to->missing;
	labels[TREAT_DENY] = to->denied;
	labels[TREAT_ALLOW] = to->allowed;
	labels[TREAT_DEBUGGING] = to->denied;
	labels[TREAT_MODE_IN_1] = deny_bits(draft, 1, S_ISUID, to);
	labels[TREAT_MODE_IN_2] = deny_bits(draft, 2, S_ISUID, to);
	labels[TREAT_CHMOD_IN_1] = bpf_if(draft, WORD_LOW(1), BPF_JSET, S_ISUID, to->setuid, to->allowed);
	labels[TREAT_CHMOD_IN_2] = bpf_if(draft, WORD_LOW(2), BPF_JSET, S_ISUID, to->setuid, to->allowed);
	labels[TREAT_CREATION_MODE_IN_2] = check_creation(draft, 2, to);
	labels[TREAT_CREATION_MODE_IN_3] = check_creation(draft, 3, to);
	labels[TREAT_CLONE] = deny_bits(draft, 0, CLONE_NAMESPACES, to);
	labels[TREAT_UNSHARE] = deny_bits(draft, 0, CLONE_NAMESPACES | CLONE_NEWTIME, to);
	labels[TREAT_SOCKET] = check_socket(draft, to);
	labels[TREAT_IOCTL] = check_ioctl(draft, to);
	labels[TREAT_SECCOMP] = bpf_if(draft, WORD_LOW(1), BPF_JSET, SECCOMP_FILTER_FLAG_NEW_LISTENER,
				       to->listener, to->allowed);
}

static int choose_treatments(const struct syscall_policy *policy, uint8_t by_number[], struct error *err)
{
	for (const struct call *call = known_calls; call < known_calls + known_call_count; call++) {
		bool lifted = call->treatment == TREAT_DEBUGGING && policy->list == SYSCALLS_AGENT;

		if (call->number >= 0)
			by_number[call->number] = lifted ? TREAT_ALLOW : call->treatment;
	}
	FOR_EACH (name, policy->additions) {
		const struct call *call = call_by_name(*name);

		if (!call)
			return fail(err, EINVAL, "allow-syscalls: there is no system call named \"%s\"",
				    *name);
		/*
		 * seccomp(2) keeps its check even if it is listed. With a notification listener of its own, a
		 * workload could answer the calls that we deny by notification.
		 */
		if (call->number >= 0 && call->treatment != TREAT_SECCOMP)
			by_number[call->number] = TREAT_ALLOW;
	}
	return 0;
}

int list_emit(bpf_draft *draft, const struct syscall_policy *policy, const struct outcomes *to,
	      bpf_label *start, struct error *err)
{
	/* The last entry stands for every higher number, which includes all of x32's. */
	uint8_t by_number[CALL_NUMBER_LIMIT + 1] = { TREAT_MISSING };
	bpf_label labels[TREATMENT_COUNT], targets[ARRAY_SIZE(by_number)];

	TRY(choose_treatments(policy, by_number, err));
	emit_treatments(draft, to, labels);
	for (uint32_t number = 0; number < ARRAY_SIZE(by_number); number++)
		targets[number] = labels[by_number[number]];

	bpf_label native = bpf_switch(draft, WORD_NUMBER, targets, ARRAY_SIZE(targets));

	*start = bpf_if(draft, WORD_ARCH, BPF_JEQ, NATIVE_AUDIT_ARCH, native, to->missing);
	return 0;
}
