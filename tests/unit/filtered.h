/* Makes real system calls in a child that has loaded real filters. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include <cmocka.h>
#undef fail

#include "linux/seccomp/bpf.h"

#define CALL(number, ...) \
	((struct seccomp_data){ .nr = (number), .arch = NATIVE_AUDIT_ARCH, .args = { __VA_ARGS__ } })
#define I386_CALL(number) ((struct seccomp_data){ .nr = (number), .arch = AUDIT_ARCH_I386 })
#define I386_GETPID 20

/* The results of `outcome`, besides 0 and an errno. */
#define KILLED (-1)
/* No call returns this by itself, so a listener's answer can be told from a filter's. */
#define ANSWERED EDOM

/* Makes the call under the filters, and gives its result. A notification is answered with ANSWERED. */
int outcome(const struct filters *filters, struct seccomp_data call);
/* The last call that a listener was told of. */
extern struct seccomp_data last_notified;

/* JSON with ' for ". */
struct oci_seccomp seccomp_from(const char *text);
struct filters compiled(const char *engine, struct syscall_policy policy, bool watch_denials);
bool runs_i386(void);

/* These tests replace host_state_directory with one that returns a directory below this. */
extern const char *runtime_directory;

#define NO_PROFILE ((struct syscall_policy){ 0 })
#define AGENT ((struct syscall_policy){ .enforced = true, .list = SYSCALLS_AGENT })
#define STRICT ((struct syscall_policy){ .enforced = true, .list = SYSCALLS_STRICT })
