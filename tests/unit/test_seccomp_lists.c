/* The agent and strict lists. Most calls carry bad arguments, so that one let through does nothing. */
#include "filtered.h"

#include <linux/netlink.h>
#include <linux/sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/list.h"
#include "linux/seccomp/calls.h"
#include "sys/file.h"

#define HIGH_BIT (1ULL << 32)
#define BAD_FD UINT64_MAX

static const struct filters unfiltered;

static struct seccomp_data named(const char *name)
{
	assert_non_null(call_by_name(name));
	return CALL(call_by_name(name)->number, BAD_FD, BAD_FD, BAD_FD, BAD_FD, BAD_FD);
}

static void assert_passes(const struct filters *filters, struct seccomp_data call)
{
	assert_int_equal(bpf_run(&filters->profile, &call), SECCOMP_RET_ALLOW);
	assert_int_equal(outcome(filters, call), outcome(&unfiltered, call));
}

/* Also checks the verdict with bpf_run, since an unprivileged caller may get EPERM without any filter. */
static void assert_refused(const struct filters *filters, struct seccomp_data call, int code)
{
	assert_int_equal(bpf_run(&filters->profile, &call), SECCOMP_RET_ERRNO | code);
	assert_int_equal(outcome(filters, call), code);
}

static void the_table_agrees_with_libseccomp(void **state __attribute__((unused)))
{
	for (const struct call *call = known_calls; call < known_calls + known_call_count; call++) {
		int number = seccomp_syscall_resolve_name(call->name);

		assert_true(strnlen(call->name, sizeof(call->name)) < sizeof(call->name));
		assert_true(call->number < CALL_NUMBER_LIMIT);
		assert_ptr_equal(call_by_name(call->name), call);
		if (call->number >= 0)
			assert_ptr_equal(call_by_number(call->number), call);
		if (number >= 0)
			assert_int_equal(call->number, number);
	}
	for (int number = CALL_FIRST_SHARED; number <= call_by_name("listns")->number; number++)
		assert_non_null(call_by_number(number));
}

static void denied_families(void **state __attribute__((unused)))
{
	oci_strings denied =
		strings_split("setns mount umount2 pivot_root fsopen move_mount open_tree mount_setattr "
			      "open_tree_attr bpf perf_event_open userfaultfd add_key request_key keyctl "
			      "init_module finit_module delete_module open_by_handle_at",
			      " ");
	oci_strings missing =
		STRINGS("clone3", "openat2", "io_uring_setup", "io_uring_enter", "io_uring_register");
	struct filters both[] = { compiled("{}", AGENT, false), compiled("{}", STRICT, false) };

	FOR_EACH_IN_ARRAY (filters, both) {
		assert_null(filters->engine.code);
		FOR_EACH (name, denied)
			assert_refused(filters, named(*name), EPERM);
		FOR_EACH (name, missing)
			assert_refused(filters, named(*name), ENOSYS);
		assert_refused(filters, CALL(400), ENOSYS);
		assert_refused(filters, CALL(CALL_NUMBER_LIMIT + 1000), ENOSYS);
	}
}

static void what_real_work_needs_passes(void **state __attribute__((unused)))
{
	oci_strings needed =
		strings_split("setresuid capset sched_setscheduler pkey_alloc pkey_mprotect shmget "
			      "memfd_create cachestat futex_wake mseal close_range",
			      " ");
	oci_strings debugging = STRINGS("ptrace", "process_vm_readv", "process_vm_writev", "personality");
	struct filters agent = compiled("{}", AGENT, false), strict = compiled("{}", STRICT, false);

	FOR_EACH (name, needed) {
		assert_passes(&agent, named(*name));
		assert_passes(&strict, named(*name));
	}
	FOR_EACH (name, debugging) {
		assert_passes(&agent, named(*name));
		assert_refused(&strict, named(*name), EPERM);
	}
}

static void namespaces(void **state __attribute__((unused)))
{
	static const uint64_t flags[] = { CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
					  CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET };
	struct filters agent = compiled("{}", AGENT, false);

	FOR_EACH_IN_ARRAY (flag, flags) {
		assert_refused(&agent, CALL(SYS_clone, *flag | CLONE_THREAD), EPERM);
		assert_refused(&agent, CALL(SYS_unshare, *flag), EPERM);
	}
	assert_refused(&agent, CALL(SYS_unshare, CLONE_NEWTIME), EPERM);
	assert_passes(&agent, CALL(SYS_clone, CLONE_THREAD));
	assert_passes(&agent, CALL(SYS_unshare, CLONE_FS));
}

static void sockets_and_terminals(void **state __attribute__((unused)))
{
	struct filters agent = compiled("{}", AGENT, false);

	for (uint64_t high = 0; high <= HIGH_BIT; high += HIGH_BIT) {
		for (uint64_t family = 0; family < 64; family++)
			if (family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
			    family == AF_NETLINK) {
				assert_passes(&agent, CALL(SYS_socket, high | family, SOCK_DGRAM));
			} else {
				assert_refused(&agent, CALL(SYS_socket, high | family, SOCK_DGRAM), EPERM);
				assert_refused(&agent, CALL(SYS_socketpair, high | family, SOCK_DGRAM),
					       EPERM);
			}
		for (uint64_t protocol = 0; protocol < 32; protocol++) {
			struct seccomp_data call =
				CALL(SYS_socket, high | AF_NETLINK, SOCK_RAW, high | protocol);

			if (protocol == NETLINK_ROUTE || protocol == NETLINK_SOCK_DIAG ||
			    protocol == NETLINK_KOBJECT_UEVENT)
				assert_passes(&agent, call);
			else
				assert_refused(&agent, call,
					       protocol == NETLINK_AUDIT ? EPROTONOSUPPORT : EPERM);
		}
		assert_refused(&agent, CALL(SYS_socket, AF_INET, high | SOCK_PACKET | SOCK_CLOEXEC), EPERM);
		assert_refused(&agent, CALL(SYS_ioctl, BAD_FD, high | TIOCSTI), EPERM);
		assert_refused(&agent, CALL(SYS_ioctl, BAD_FD, high | TIOCLINUX), EPERM);
		assert_passes(&agent, CALL(SYS_ioctl, BAD_FD, high | TIOCGWINSZ));
	}
}

static void the_setuid_bit(void **state __attribute__((unused)))
{
	static const struct {
		const char *name;
		int mode;
		uint64_t flags;
	} calls[] = {
		{ "chmod", 1 },           { "fchmod", 1 },
		{ "fchmodat", 2 },        { "fchmodat2", 2 },
		{ "creat", 1 },           { "mknod", 1 },
		{ "mknodat", 2 },         { "mkdir", 1 },
		{ "mkdirat", 2 },         { "open", 2, O_CREAT },
		{ "open", 2, O_TMPFILE }, { "mq_open", 2, O_CREAT },
		{ "openat", 3, O_CREAT }, { "openat", 3, O_TMPFILE },
	};
	struct filters agent = compiled("{}", AGENT, false);

	FOR_EACH_IN_ARRAY (each, calls) {
		struct seccomp_data call = named(each->name);

		if (call.nr < 0)
			continue;
		if (each->flags)
			call.args[each->mode - 1] = each->flags;
		call.args[each->mode] = 04755;
		assert_refused(&agent, call, EPERM);
		call.args[each->mode] = 03755;
		assert_passes(&agent, call);
	}
	assert_passes(&agent, CALL(SYS_openat, BAD_FD, 0, O_DIRECTORY, 04755));
}

static void foreign_abis_are_denied_without_killing(void **state __attribute__((unused)))
{
	if (!runs_i386())
		skip();

	struct filters agent = compiled("{}", AGENT, false);
	struct filters stacked = compiled(
		"{'defaultAction':'SCMP_ACT_ALLOW','architectures':['SCMP_ARCH_X86']}", AGENT, false);

	assert_refused(&agent, I386_CALL(I386_GETPID), ENOSYS);
	assert_refused(&stacked, I386_CALL(I386_GETPID), ENOSYS);
	assert_refused(&stacked, CALL(0x40000000 | SYS_getpid), ENOSYS);
}

static void additions(void **state __attribute__((unused)))
{
	struct syscall_policy policy = { .enforced = true,
					 .list = SYSCALLS_STRICT,
					 .additions = STRINGS("keyctl", "socket", "clone3", "ptrace",
							      "seccomp", "iopl") };
	struct filters filters = compiled("{}", policy, false);
	struct error err;

	assert_passes(&filters, named("keyctl"));
	assert_passes(&filters, named("clone3"));
	assert_passes(&filters, named("ptrace"));
	assert_passes(&filters, CALL(SYS_socket, 63));
	assert_refused(&filters, named("add_key"), EPERM);
	assert_refused(&filters, CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER),
		       EPERM);
	assert_passes(&filters, CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC));

	policy.additions = (oci_strings)STRINGS("keyctl", "teleport");
	assert_int_equal(filters_compile(&(struct oci_seccomp){ 0 }, &policy, &filters, &err), -EINVAL);
	assert_non_null(strstr(err.message, "\"teleport\""));
}

/* Scattered additions make the longest programs, whose branches need extra jumps to reach their targets. */
static void any_additions_lift_only_themselves(void **state __attribute__((unused)))
{
	struct filters plain = compiled("{}", STRICT, false);

	for (size_t stride = 1; stride < 8; stride++) {
		struct syscall_policy policy = STRICT;

		for (size_t i = 0; i < known_call_count; i += stride)
			if (known_calls[i].number != SYS_seccomp)
				LIST_APPEND(policy.additions, known_calls[i].name);

		struct filters filters = compiled("{}", policy, false);

		assert_passes(&filters, CALL(SYS_getppid));
		for (int number = 0; number < CALL_NUMBER_LIMIT + 2; number++) {
			const struct call *known = call_by_number(number);
			struct seccomp_data call = CALL(number, BAD_FD, BAD_FD, BAD_FD, BAD_FD);
			bool added = known && strings_contain(policy.additions, known->name);

			assert_int_equal(bpf_run(&filters.profile, &call),
					 added ? SECCOMP_RET_ALLOW : bpf_run(&plain.profile, &call));
		}
	}
}

static void far_branches_reach_their_targets(void **state __attribute__((unused)))
{
	for (size_t gap = 250; gap < 260; gap++)
		for (int swapped = 0; swapped < 2; swapped++) {
			bpf_draft draft = { 0 };
			bpf_label ends[] = { bpf_return(&draft, 1), bpf_return(&draft, 2) };
			struct filter program;

			for (size_t i = 0; i < gap; i++)
				bpf_return(&draft, 3);
			bpf_finish(&draft,
				   bpf_if(&draft, WORD_NUMBER, BPF_JEQ, 7, ends[swapped], ends[!swapped]),
				   &program);
			assert_int_equal(bpf_run(&program, &CALL(7)), 1 + swapped);
			assert_int_equal(bpf_run(&program, &CALL(8)), 2 - swapped);
		}
}

static void watched_denials(void **state __attribute__((unused)))
{
	const char *engine =
		"{'defaultAction':'SCMP_ACT_ALLOW','syscalls':["
		"{'names':['keyctl','add_key','getppid','socket'],'action':'SCMP_ACT_ERRNO','errnoRet':18},"
		"{'names':['bpf'],'action':'SCMP_ACT_KILL_PROCESS'}]}";
	struct syscall_policy policy = { .enforced = true,
					 .list = SYSCALLS_AGENT,
					 .additions = STRINGS("add_key") };
	struct filters watched = compiled(engine, policy, true);

	assert_int_equal(outcome(&watched, named("setns")), ANSWERED);
	assert_int_equal(outcome(&watched, named("keyctl")), ANSWERED);
	assert_string_equal(denial_describe(&last_notified).name, "keyctl");
	assert_int_equal(denial_describe(&last_notified).code, EPERM);
	assert_int_equal(outcome(&watched, CALL(SYS_socket, 63)), ANSWERED);

	/* What only the engine denies, or kills for, stays as it was. */
	assert_int_equal(outcome(&watched, CALL(SYS_socket, AF_UNIX, SOCK_STREAM)), EXDEV);
	assert_int_equal(outcome(&watched, named("getppid")), EXDEV);
	assert_int_equal(outcome(&watched, named("add_key")), EXDEV);
	assert_int_equal(outcome(&watched, named("bpf")), KILLED);

	assert_int_equal(outcome(&watched, named("getpid")), 0);
	assert_refused(&watched, named("clone3"), ENOSYS);
	assert_refused(&watched, CALL(SYS_seccomp, SECCOMP_SET_MODE_FILTER, watched.profile.flags), EPERM);
}

static void the_engines_listener_comes_first(void **state __attribute__((unused)))
{
	struct filters filters = compiled("{'defaultAction':'SCMP_ACT_ALLOW','listenerPath':'/x','syscalls':["
					  "{'names':['getppid'],'action':'SCMP_ACT_NOTIFY'}]}",
					  AGENT, true);

	assert_int_equal(outcome(&filters, named("getppid")), ANSWERED);
	assert_refused(&filters, named("keyctl"), EPERM);
}

/* An argument is a pattern that chooses tests. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_table_agrees_with_libseccomp),
		cmocka_unit_test(denied_families),
		cmocka_unit_test(what_real_work_needs_passes),
		cmocka_unit_test(namespaces),
		cmocka_unit_test(sockets_and_terminals),
		cmocka_unit_test(the_setuid_bit),
		cmocka_unit_test(foreign_abis_are_denied_without_killing),
		cmocka_unit_test(additions),
		cmocka_unit_test(any_additions_lift_only_themselves),
		cmocka_unit_test(far_branches_reach_their_targets),
		cmocka_unit_test(watched_denials),
		cmocka_unit_test(the_engines_listener_comes_first),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
