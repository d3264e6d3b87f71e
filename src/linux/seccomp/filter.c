#include "linux/seccomp/filter.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/list.h"
#include "base/text.h"
#include "linux/seccomp/calls.h"
#include "linux/seccomp/engine.h"
#include "linux/seccomp/library.h"
#include "linux/seccomp/lists.h"
#include "linux/seccomp/rules.h"
#include "sys/forked.h"

#define WAIT_KILLABLE_RECV (1U << 5) /* SECCOMP_FILTER_FLAG_, since Linux 5.19 */

/* With that flag, a signal no longer turns a denied call into EINTR once the monitor has received it. */
static unsigned listener_flags(void)
{
	unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV;

	/* The kernel checks the flags before it reads the program. */
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, NULL) < 0 && errno == EFAULT)
		return flags;
	return SECCOMP_FILTER_FLAG_NEW_LISTENER;
}

static const uint32_t listener_verdicts[] = {
	[LISTENERS_DENIED] = SECCOMP_RET_ERRNO | EPERM,
	[LISTENERS_ALLOWED] = SECCOMP_RET_ALLOW,
	[LISTENERS_UNKNOWN] = SECCOMP_RET_ERRNO | EINVAL,
};

enum filter_use {
	USE_PLAIN,
	USE_WATCHED,
	USE_UNFLAGGED,
};

static int compile_profile(const struct syscall_policy *policy, bool report_denials, struct filter *filter,
			   struct error *err)
{
	bpf_draft draft = { 0 };
	struct outcomes to;
	bpf_label start;

	to.missing = bpf_return(&draft, SECCOMP_RET_ERRNO | ENOSYS);
	to.no_protocol = bpf_return(&draft, SECCOMP_RET_ERRNO | EPROTONOSUPPORT);
	to.listener = bpf_return(&draft, listener_verdicts[policy->listeners]);
	to.denied = bpf_return(&draft, report_denials ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | EPERM);
	to.setuid = to.denied;
	to.allowed = bpf_return(&draft, SECCOMP_RET_ALLOW);
	TRY(list_emit(&draft, policy, &to, &start, err));
	bpf_finish(&draft, start, filter);

	/* Whether to slow the workload down against speculation stays the choice of the engine's filter. */
	filter->flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW | (report_denials ? listener_flags() : 0);
	return 0;
}

/*
 * An errno outranks a notification. So each errno of the engine's is held in the X register while our list
 * is consulted, and is dropped if ours will notify. Its harsher verdicts stand.
 */
static int leave_denials_to_profile(const struct syscall_policy *policy, struct filter *engine,
				    struct error *err)
{
	bpf_label *detours = NEW_ARRAY(bpf_label, engine->length), consult;
	bpf_draft draft = { 0 };
	bpf_label drop = bpf_return(&draft, SECCOMP_RET_ALLOW);
	bpf_label keep = bpf_step(&draft, BPF_MISC | BPF_TXA, 0,
				  bpf_add(&draft, (struct sock_filter)BPF_STMT(BPF_RET | BPF_A, 0)));
	struct outcomes to = {
		.denied = drop,
		.allowed = keep,
		.listener = keep,
		.no_protocol = keep,
		.missing = keep,
		/* The monitor must not carry out a call that the engine denies. */
		.setuid = policy->drops_setuid ? keep : drop,
	};

	TRY(list_emit(&draft, policy, &to, &consult, err));
	for (size_t i = 0; i < engine->length; i++) {
		struct sock_filter step = engine->code[i];

		if (step.code == (BPF_RET | BPF_K) && verdict_action(step.k) == SECCOMP_RET_ERRNO)
			detours[i] = bpf_step(&draft, BPF_LDX | BPF_IMM, step.k, consult);
	}
	/* One instruction for one, so that the program's own jumps stay right. */
	for (size_t i = engine->length; i-- > 0;)
		if (detours[i])
			bpf_jump(&draft, detours[i]);
		else
			bpf_add(&draft, engine->code[i]);
	bpf_finish(&draft, draft.count, engine);
	return 0;
}

static void override_loading(struct filter *filter, const struct seccomp_data *loading, uint32_t verdict)
{
	bpf_draft draft = { 0 };
	bpf_label rest = bpf_include(&draft, filter), next = bpf_return(&draft, verdict);

	next = bpf_if(&draft, WORD_LOW(1), BPF_JEQ, (uint32_t)loading->args[1], next, rest);
	next = bpf_if(&draft, WORD_LOW(0), BPF_JEQ, (uint32_t)loading->args[0], next, rest);
	next = bpf_if(&draft, WORD_NUMBER, BPF_JEQ, (uint32_t)loading->nr, next, rest);
	bpf_finish(&draft, bpf_if(&draft, WORD_ARCH, BPF_JEQ, loading->arch, next, rest), filter);
}

/* If the engine's filter denies the call that loads ours, that one denial moves into ours. */
static void let_profile_load(struct filters *filters)
{
	const struct seccomp_data loading = {
		.nr = SYS_seccomp,
		.arch = NATIVE_AUDIT_ARCH,
		.args = { SECCOMP_SET_MODE_FILTER, filters->profile.flags, (uintptr_t)&loading },
	};
	uint32_t verdict = bpf_run(&filters->engine, &loading);

	if (verdict_allows(verdict))
		return;
	/* From our filter, these two would leave the decision to the wrong party. */
	if (verdict_action(verdict) == SECCOMP_RET_USER_NOTIF || verdict_action(verdict) == SECCOMP_RET_TRACE)
		verdict = SECCOMP_RET_ERRNO | EPERM;
	override_loading(&filters->engine, &loading, SECCOMP_RET_ALLOW);
	override_loading(&filters->profile, &loading, verdict);
}

static int compile_both(const struct oci_seccomp *engine, const struct syscall_policy *policy,
			enum filter_use use, struct filters *filters, struct error *err)
{
	bool enforced = policy->enforced && policy->list != SYSCALLS_ENGINE,
	     report_denials = use == USE_WATCHED;
	struct filters made = { 0 };

	if (!text_empty(engine->default_action) || engine->syscalls.count > 0)
		TRY(engine_compile(engine, enforced, &made.engine, err));
	if (made.engine.flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)
		report_denials = false;
	if (enforced)
		TRY(compile_profile(policy, report_denials, &made.profile, err));
	if (use == USE_UNFLAGGED)
		made.engine.flags = made.profile.flags = 0;
	if (enforced && made.engine.code) {
		if (report_denials)
			TRY(leave_denials_to_profile(policy, &made.engine, err));
		let_profile_load(&made);
	}
	if (made.engine.length > BPF_MAXINSNS)
		return fail(err, E2BIG,
			    "linux.seccomp: the filter needs %zu instructions, and the kernel takes %d",
			    made.engine.length, BPF_MAXINSNS);
	*filters = made;
	return 0;
}

int filters_compile(const struct oci_seccomp *engine, const struct syscall_policy *policy,
		    struct filters *filters, struct error *err)
{
	return compile_both(engine, policy, USE_PLAIN, filters, err);
}

int filters_compile_watched(const struct oci_seccomp *engine, const struct syscall_policy *policy,
			    struct filters *filters, struct error *err)
{
	return compile_both(engine, policy, USE_WATCHED, filters, err);
}

int filters_compile_unflagged(const struct oci_seccomp *engine, const struct syscall_policy *policy,
			      struct filters *filters, struct error *err)
{
	return compile_both(engine, policy, USE_UNFLAGGED, filters, err);
}

int filter_load(const struct filter *filter, int *listener, struct error *err)
{
	struct sock_fprog program = { .len = (unsigned short)filter->length,
				      .filter = (struct sock_filter *)filter->code };
	bool listens = filter->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER;

	*listener = -1;
	if (!filter->code)
		return 0;

	/* An earlier filter sees all six arguments, so none is left to chance. */
	long result = syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, (long)filter->flags, &program, 0L,
			      0L, 0L);

	if (result < 0)
		return fail_errno(err, "cannot load the seccomp filter");
	if (listens)
		*listener = (int)result;
	return 0;
}

static int try_listener(const void *argument, int *fd, struct error *err)
{
	static struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	struct filter filter = { .code = &allow, .length = 1, .flags = SECCOMP_FILTER_FLAG_NEW_LISTENER };
	int listener;

	(void)argument;
	(void)fd;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot set no_new_privs");
	return filter_load(&filter, &listener, err);
}

bool filter_listener_is_inherited(void)
{
	struct error err;

	return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER &&
	       forked_call(try_listener, NULL, NULL, &err) == -EBUSY;
}

struct denial denial_describe(const struct seccomp_data *call)
{
	const struct call *known = call->arch == NATIVE_AUDIT_ARCH ? call_by_number(call->nr) : NULL;

	return known ? (struct denial){ .name = known->name, .code = EPERM }
		     : (struct denial){ .name = "unknown", .code = ENOSYS };
}

struct oci_seccomp_features filter_features(void)
{
	struct oci_seccomp_features features = { .enabled = OCI_BOOL(true) };

	rules_list_names(&features);
	return features;
}

const char *filter_library_version(void)
{
	_cleanup_(library_close) struct library library = { 0 };
	struct error ignored;

	if (library_open(&library, &ignored) < 0)
		return NULL;

	const struct scmp_version *version = library.version();

	return text_format("%u.%u.%u", version->major, version->minor, version->micro);
}
