#include "linux/seccomp/rules.h"

#include <inttypes.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/list.h"
#include "base/text.h"

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

/* libseccomp's work grows faster than its input, and the kernel takes only 4096 instructions anyway. */
#define MAX_RULES 4096
#define MAX_CONDITIONS 512
#define MAX_ERRNO 4094

struct named_value {
	const char *name;
	uint32_t value;
};

static const struct named_value actions[] = {
	{ "SCMP_ACT_ALLOW", SECCOMP_RET_ALLOW },
	{ "SCMP_ACT_ERRNO", SECCOMP_RET_ERRNO },
	{ "SCMP_ACT_KILL", SECCOMP_RET_KILL_THREAD },
	{ "SCMP_ACT_KILL_PROCESS", SECCOMP_RET_KILL_PROCESS },
	{ "SCMP_ACT_KILL_THREAD", SECCOMP_RET_KILL_THREAD },
	{ "SCMP_ACT_LOG", SECCOMP_RET_LOG },
	{ "SCMP_ACT_NOTIFY", SECCOMP_RET_USER_NOTIF },
	{ "SCMP_ACT_TRACE", SECCOMP_RET_TRACE },
	{ "SCMP_ACT_TRAP", SECCOMP_RET_TRAP },
	{ 0 },
};

static const struct named_value operators[] = {
	{ "SCMP_CMP_EQ", SCMP_CMP_EQ }, { "SCMP_CMP_GE", SCMP_CMP_GE },
	{ "SCMP_CMP_GT", SCMP_CMP_GT }, { "SCMP_CMP_LE", SCMP_CMP_LE },
	{ "SCMP_CMP_LT", SCMP_CMP_LT }, { "SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ },
	{ "SCMP_CMP_NE", SCMP_CMP_NE }, { 0 },
};

static const struct named_value load_flags[] = {
	{ "SECCOMP_FILTER_FLAG_TSYNC", 0 }, /* the process has one thread */
	{ "SECCOMP_FILTER_FLAG_LOG", SECCOMP_FILTER_FLAG_LOG },
	{ "SECCOMP_FILTER_FLAG_SPEC_ALLOW", SECCOMP_FILTER_FLAG_SPEC_ALLOW },
	{ "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV", SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV },
	{ 0 },
};

/* An architecture that this machine cannot run is accepted, and adds nothing to the filter. */
static const oci_strings architectures = STRINGS(
	"SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM", "SCMP_ARCH_LOONGARCH64", "SCMP_ARCH_M68K", "SCMP_ARCH_MIPS",
	"SCMP_ARCH_MIPS64", "SCMP_ARCH_MIPS64N32", "SCMP_ARCH_MIPSEL", "SCMP_ARCH_MIPSEL64",
	"SCMP_ARCH_MIPSEL64N32", "SCMP_ARCH_PARISC", "SCMP_ARCH_PARISC64", "SCMP_ARCH_PPC", "SCMP_ARCH_PPC64",
	"SCMP_ARCH_PPC64LE", "SCMP_ARCH_RISCV64", "SCMP_ARCH_S390", "SCMP_ARCH_S390X", "SCMP_ARCH_SH",
	"SCMP_ARCH_SHEB", "SCMP_ARCH_X32", "SCMP_ARCH_X86", "SCMP_ARCH_X86_64");

static const struct abi abis[] = {
#ifdef __x86_64__
	{ "SCMP_ARCH_X86_64", SCMP_ARCH_X86_64, AUDIT_ARCH_X86_64, 0, __X32_SYSCALL_BIT, true },
	{ "SCMP_ARCH_X86", SCMP_ARCH_X86, AUDIT_ARCH_I386, 0, INT32_MAX, false },
	{ "SCMP_ARCH_X32", SCMP_ARCH_X32, AUDIT_ARCH_X86_64, __X32_SYSCALL_BIT, __X32_SYSCALL_BIT + 512,
	  false },
#else
	{ "SCMP_ARCH_AARCH64", SCMP_ARCH_AARCH64, AUDIT_ARCH_AARCH64, 0, INT32_MAX, true },
	{ "SCMP_ARCH_ARM", SCMP_ARCH_ARM, AUDIT_ARCH_ARM, 0, 0xf0000, false },
#endif
};

static int look_up(const struct named_value *table, const char *kind, const char *name, uint32_t *value,
		   struct error *err)
{
	for (; table->name; table++)
		if (text_equal(table->name, name)) {
			*value = table->value;
			return 0;
		}
	return fail(err, EINVAL, "unknown %s \"%s\"", kind, name ?: "");
}

static int parse_verdict(const char *action, struct oci_uint data, uint32_t *verdict, struct error *err)
{
	TRY(look_up(actions, "action", action, verdict, err));
	if (*verdict != SECCOMP_RET_ERRNO && *verdict != SECCOMP_RET_TRACE)
		return 0;

	uint32_t max = *verdict == SECCOMP_RET_ERRNO ? MAX_ERRNO : SECCOMP_RET_DATA;

	if (data.set && data.value > max)
		return fail(err, EINVAL, "%s cannot return %" PRIu64 ": the most is %u", action, data.value,
			    max);
	*verdict |= data.set ? data.value : EPERM;
	return 0;
}

/* `alternatives` is set if two conditions test one argument. runc then takes any one condition as enough. */
static int parse_conditions(const struct oci_syscall *entry, struct scmp_arg_cmp *conditions,
			    bool *alternatives, struct error *err)
{
	unsigned tested = 0;
	uint32_t op;

	FOR_EACH (arg, entry->args) {
		if (arg->index >= CALL_ARGUMENTS)
			return fail(err, EINVAL, "argument index %u is out of range (0 to 5)", arg->index);
		TRY(look_up(operators, "operator", arg->op, &op, err));
		*conditions++ = (struct scmp_arg_cmp){
			.arg = arg->index, .op = op, .datum_a = arg->value, .datum_b = arg->value_two
		};
		*alternatives |= tested >> arg->index & 1;
		tested |= 1u << arg->index;
	}
	return 0;
}

static int parse_entry(const struct oci_syscall *entry, struct rules *rules, struct error *err)
{
	struct scmp_arg_cmp *conditions = NEW_ARRAY(struct scmp_arg_cmp, entry->args.count);
	bool alternatives = false;
	uint32_t verdict;

	TRY(parse_verdict(entry->action, entry->errno_ret, &verdict, err));
	TRY(parse_conditions(entry, conditions, &alternatives, err));
	FOR_EACH (name, entry->names) {
		if (text_empty(*name))
			return fail(err, EINVAL, "a system call's name is empty");
		if (verdict == SECCOMP_RET_USER_NOTIF && text_equal(*name, "write"))
			return fail(err, EINVAL, "SCMP_ACT_NOTIFY cannot be used for the write syscall");
		if (!alternatives)
			LIST_APPEND(rules->list, (struct rule){ .name = *name,
								.verdict = verdict,
								.conditions = conditions,
								.condition_count = entry->args.count });
		for (size_t i = 0; alternatives && i < entry->args.count; i++)
			LIST_APPEND(rules->list, (struct rule){ .name = *name,
								.verdict = verdict,
								.conditions = &conditions[i],
								.condition_count = 1 });
	}
	return 0;
}

static int check_size(const struct oci_seccomp *config, struct error *err)
{
	size_t names = 0, conditions = 0;

	FOR_EACH (entry, config->syscalls) {
		names += entry->names.count;
		conditions += entry->names.count * entry->args.count;
	}
	if (names > MAX_RULES)
		return fail(err, E2BIG, "linux.seccomp.syscalls: over the limit of %d names", MAX_RULES);
	if (conditions > MAX_CONDITIONS)
		return fail(err, E2BIG, "linux.seccomp.syscalls: over the limit of %d conditions",
			    MAX_CONDITIONS);
	return 0;
}

int rules_parse(const struct oci_seccomp *config, bool native_only, struct rules *rules, struct error *err)
{
	uint32_t *fallback = &rules->default_verdict;

	TRY(check_size(config, err));
	if (parse_verdict(config->default_action, config->default_errno_ret, fallback, err) < 0)
		return fail_within(err, "linux.seccomp.defaultAction");
	if (*fallback == SECCOMP_RET_USER_NOTIF)
		return fail(err, EINVAL, "linux.seccomp: SCMP_ACT_NOTIFY cannot be used as default action");

	FOR_EACH (name, config->architectures)
		if (!strings_contain(architectures, *name))
			return fail(err, EINVAL, "linux.seccomp.architectures: unknown architecture \"%s\"",
				    *name);
	FOR_EACH_IN_ARRAY (abi, abis)
		if (abi == abis || (!native_only && strings_contain(config->architectures, abi->name)))
			LIST_APPEND(rules->abis, *abi);

	FOR_EACH (entry, config->syscalls)
		if (parse_entry(entry, rules, err) < 0)
			return fail_within(err, "linux.seccomp.syscalls[%td]",
					   entry - config->syscalls.items);
	return 0;
}

int rules_flags(const struct oci_seccomp *config, unsigned *flags, struct error *err)
{
	bool notifies = false;
	uint32_t flag;

	*flags = config->flags.items ? 0 : SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	FOR_EACH (name, config->flags) {
		if (look_up(load_flags, "flag", *name, &flag, err) < 0)
			return fail_within(err, "linux.seccomp.flags");
		*flags |= flag;
	}
	FOR_EACH (entry, config->syscalls)
		notifies |= text_equal(entry->action, "SCMP_ACT_NOTIFY");
	if (notifies && text_empty(config->listener_path))
		return fail(err, EINVAL, "linux.seccomp: SCMP_ACT_NOTIFY needs listenerPath");
	/* The kernel refuses WAIT_KILLABLE_RECV without NEW_LISTENER. */
	if (notifies)
		*flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER;
	else
		*flags &= ~SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
	return 0;
}

static oci_strings names_of(const struct named_value *table)
{
	oci_strings names = { 0 };

	for (; table->name; table++)
		LIST_APPEND(names, table->name);
	return names;
}

/* seccomp(2) checks the flags before it reads the program, so EFAULT for NULL means that they are valid. */
static bool kernel_takes_flag(uint32_t flag)
{
	if (flag == SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
		flag |= SECCOMP_FILTER_FLAG_NEW_LISTENER;
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flag, NULL) < 0 && errno == EFAULT;
}

void rules_list_names(struct oci_seccomp_features *features)
{
	features->actions = names_of(actions);
	features->operators = names_of(operators);
	features->archs = architectures;
	features->known_flags = names_of(load_flags);
	for (const struct named_value *flag = load_flags; flag->name; flag++)
		if (kernel_takes_flag(flag->value))
			LIST_APPEND(features->supported_flags, flag->name);
}
