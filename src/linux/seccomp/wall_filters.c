#include "linux/seccomp/wall_filters.h"

#include <sys/syscall.h>

#include "base/list.h"
#include "linux/seccomp/bpf.h"

/* What runsc needs, beyond `agent`, to build its own sandbox. It then loads far stricter filters itself. */
#define RUNSC_CALLS "clone unshare setns mount umount2 pivot_root"
#define CHMOD_CALLS "chmod fchmod fchmodat"

static void add_calls(struct syscall_policy *policy, const char *names)
{
	oci_strings calls = strings_split(names, " ");

	LIST_UNSHARE(policy->additions);
	FOR_EACH (name, calls)
		LIST_APPEND(policy->additions, *name);
}

/* Linux drops these two signals if they are for process 1 and come from inside. gVisor delivers them. */
static void spare_init(struct filter *filter)
{
	static const struct {
		uint32_t number, signal_argument;
	} calls[] = { { SYS_kill, 1 },
		      { SYS_tkill, 1 },
		      { SYS_rt_sigqueueinfo, 1 },
		      { SYS_tgkill, 2 },
		      { SYS_rt_tgsigqueueinfo, 2 } };
	bpf_draft draft = { 0 };
	bpf_label allow = bpf_return(&draft, SECCOMP_RET_ALLOW),
		  drop = bpf_return(&draft, SECCOMP_RET_ERRNO | 0);
	bpf_label next = allow;

	FOR_EACH_IN_ARRAY (call, calls) {
		bpf_label signal = bpf_if(&draft, WORD_LOW(call->signal_argument), BPF_JEQ, SIGKILL, drop,
					  bpf_branch(&draft, BPF_JEQ, SIGSTOP, drop, allow));

		next = bpf_branch(&draft, BPF_JEQ, call->number,
				  bpf_if(&draft, WORD_LOW(0), BPF_JEQ, 1, signal, allow), next);
	}
	bpf_finish(&draft, bpf_load(&draft, WORD_NUMBER, next), filter);
}

static bool allows_setuid(const struct syscall_policy *policy)
{
	oci_strings calls = strings_split(CHMOD_CALLS, " ");

	FOR_EACH (name, calls)
		if (strings_contain(policy->additions, *name))
			return true;
	return !policy->enforced;
}

/* Where the monitor drops the setuid bit, such a chmod passes the wall's kernel, and is caught on the host.
 */
static int compile_inside(const struct policy *policy, bool drops_setuid, struct wall_filters *filters,
			  struct error *err)
{
	bool listens = policy->isolation == ISOLATION_MICROVM && policy->sandbox;
	struct syscall_policy inside = policy->syscalls;
	struct filters workload;

	if (drops_setuid)
		add_calls(&inside, CHMOD_CALLS " fchmodat2");
	TRY((listens ? filters_compile_watched : filters_compile_unflagged)(&policy->config.linux_.seccomp,
									    &inside, &workload, err));
	if (policy->isolation == ISOLATION_GVISOR)
		spare_init(&filters->inside[0]);
	filters->inside[1] = workload.engine;
	filters->inside[2] = workload.profile;
	return 0;
}

int wall_filters_compile(const struct policy *policy, struct wall_filters *filters, struct error *err)
{
	static const struct oci_seccomp none;
	const struct syscall_policy plain = { .enforced = true, .list = SYSCALLS_AGENT };
	struct syscall_policy engine = plain;

	engine.drops_setuid = policy->monitor.drops_setuid && !policy->monitor.deaf;
	TRY(compile_inside(policy, engine.drops_setuid, filters, err));
	if (policy->isolation == ISOLATION_GVISOR) {
		add_calls(&engine, RUNSC_CALLS);
		/* A process can have only one listener. gVisor is faster with its own, and can do without. */
		engine.listeners = engine.drops_setuid ? LISTENERS_UNKNOWN : LISTENERS_ALLOWED;
	}
	if (allows_setuid(&policy->syscalls))
		add_calls(&engine, CHMOD_CALLS);
	TRY((engine.drops_setuid ? filters_compile_watched : filters_compile)(&none, &engine,
									      &filters->engine, err));
	return filters_compile(&none, &plain, &filters->proxy, err);
}
