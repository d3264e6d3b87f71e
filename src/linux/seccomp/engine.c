/*
 * Compiles the engine's filter, the config's `linux.seccomp`. libseccomp compiles the rules, and our own BPF
 * goes in front of its program for what it cannot do: rules for calls that it is too old to know, ENOSYS for
 * calls newer than any that the config names, and range checks for the allowed calls.
 */
#include "linux/seccomp/engine.h"

#include <sys/mman.h>

#include "base/document.h"
#include "base/list.h"
#include "base/log.h"
#include "base/text.h"
#include "linux/seccomp/cache.h"
#include "linux/seccomp/calls.h"
#include "linux/seccomp/library.h"
#include "linux/seccomp/rules.h"
#include "sys/file.h"
#include "sys/stamp.h"

/* libseccomp's binary tree gains nothing on fewer rules, and version 2.5 miscompiles an empty tree. */
#define FEWEST_RULES_FOR_A_TREE 32
#define OPTIMIZE_AS_TREE 2

/* A rule for a call that we know and libseccomp does not. */
struct recent_rule {
	const struct rule *rule;
	uint32_t number;
};

struct compiler {
	struct library library;
	scmp_filter_ctx context;
	struct rules rules;
	OCI_LIST(struct recent_rule) recent;
	bool plainly_allowed[CALL_NUMBER_LIMIT];
};

static void compiler_close(struct compiler *compiler)
{
	if (compiler->context)
		compiler->library.release(compiler->context);
	library_close(&compiler->library);
}

static int start_filter(struct compiler *compiler, bool native_only, struct error *err)
{
	const struct library *library = &compiler->library;
	int result = 0;

	compiler->context = library->init(compiler->rules.default_verdict);
	if (!compiler->context)
		return fail(err, EINVAL, "linux.seccomp.defaultAction: not supported on this host");
	if (native_only)
		result =
			library->attr_set(compiler->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
	for (size_t i = 1; result == 0 && i < compiler->rules.abis.count; i++)
		result = library->arch_add(compiler->context, compiler->rules.abis.items[i].token);
	return result < 0 ? fail_code(err, result, "linux.seccomp: libseccomp cannot start a filter") : 0;
}

static int native_number(const struct compiler *compiler, const struct rule *rule)
{
	return compiler->library.syscall_resolve_name_arch(SCMP_ARCH_NATIVE, rule->name);
}

/*
 * Most of an engine's filter is calls that are allowed whatever their arguments. Testing them as ranges of
 * numbers makes the program a third as long, and the kernel loads it that much faster. This is done only for
 * a filter with one ABI: another ABI has other numbers, so libseccomp needs every rule.
 */
static void find_plainly_allowed(struct compiler *compiler)
{
	bool has_other_rule[CALL_NUMBER_LIMIT] = { 0 };

	if (compiler->rules.abis.count > 1 || compiler->rules.default_verdict == SECCOMP_RET_ALLOW)
		return;
	FOR_EACH (rule, compiler->rules.list) {
		int number = native_number(compiler, rule);

		if (number < 0 || number >= CALL_NUMBER_LIMIT)
			continue;
		has_other_rule[number] |= rule->verdict != SECCOMP_RET_ALLOW || rule->condition_count > 0;
		compiler->plainly_allowed[number] = !has_other_rule[number];
	}
}

static bool is_plainly_allowed(const struct compiler *compiler, int number)
{
	return number >= 0 && number < CALL_NUMBER_LIMIT && compiler->plainly_allowed[number];
}

static int add_rules(struct compiler *compiler, struct error *err)
{
	const struct library *library = &compiler->library;
	size_t native_rules = 0;

	FOR_EACH (rule, compiler->rules.list) {
		int number = native_number(compiler, rule);
		const struct call *call = number < 0 ? call_by_name(rule->name) : NULL;

		if (call && call->number >= 0) {
			LIST_APPEND(compiler->recent,
				    (struct recent_rule){ .rule = rule, .number = (uint32_t)call->number });
			continue;
		}
		if (number == __NR_SCMP_ERROR || rule->verdict == compiler->rules.default_verdict ||
		    is_plainly_allowed(compiler, number))
			continue;

		int result = library->rule_add_array(compiler->context, rule->verdict, number,
						     rule->condition_count, rule->conditions);

		if (result == -EEXIST)
			return fail(err, EINVAL, "linux.seccomp: the rules for %s contradict each other",
				    rule->name);
		if (result < 0)
			return fail_code(err, result, "linux.seccomp: cannot add a rule for %s", rule->name);
		native_rules += number >= 0;
	}
	if (native_rules >= FEWEST_RULES_FOR_A_TREE)
		library->attr_set(compiler->context, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_TREE);
	return 0;
}

static int export_program(const struct compiler *compiler, struct filter *program, struct error *err)
{
	_cleanup_close_ int fd = memfd_create("seccomp", MFD_CLOEXEC);
	int result = fd < 0 ? negative_errno() : compiler->library.export_bpf(compiler->context, fd);
	size_t size = 0;
	char *bytes = NULL;

	if (result == 0)
		result = lseek(fd, 0, SEEK_SET) < 0 ? negative_errno() : fd_read_all(fd, MIB, &bytes, &size);
	if (result < 0)
		return fail_code(err, result, "linux.seccomp: cannot compile the filter");
	program->code = arena_copy(bytes, size);
	program->length = size / sizeof(*program->code);
	return 0;
}

/* Compares the argument's masked bits with `value`, 32 at a time. `test` is BPF_JEQ, BPF_JGT or BPF_JGE. */
static bpf_label emit_comparison(bpf_draft *draft, const struct abi *abi, unsigned argument, uint64_t mask,
				 uint16_t test, uint64_t value, bpf_label yes, bpf_label no)
{
	const uint16_t keep_bits = BPF_ALU | BPF_AND | BPF_K;
	bpf_label next = bpf_branch(draft, test, (uint32_t)value, yes, no);

	next = bpf_load(draft, WORD_LOW(argument), bpf_step(draft, keep_bits, (uint32_t)mask, next));
	if (!abi->wide)
		return next;
	next = bpf_branch(draft, BPF_JEQ, value >> 32, next, no);
	if (test != BPF_JEQ)
		next = bpf_branch(draft, BPF_JGT, value >> 32, yes, next);
	return bpf_load(draft, WORD_HIGH(argument), bpf_step(draft, keep_bits, mask >> 32, next));
}

static bpf_label emit_condition(bpf_draft *draft, const struct abi *abi, const struct scmp_arg_cmp *condition,
				bpf_label yes, bpf_label no)
{
	static const struct {
		uint16_t test;
		bool negated;
	} forms[] = {
		[SCMP_CMP_EQ] = { BPF_JEQ },        [SCMP_CMP_NE] = { BPF_JEQ, true },
		[SCMP_CMP_GT] = { BPF_JGT },        [SCMP_CMP_LE] = { BPF_JGT, true },
		[SCMP_CMP_GE] = { BPF_JGE },        [SCMP_CMP_LT] = { BPF_JGE, true },
		[SCMP_CMP_MASKED_EQ] = { BPF_JEQ },
	};
	bool masked = condition->op == SCMP_CMP_MASKED_EQ, negated = forms[condition->op].negated;
	uint64_t mask = masked ? condition->datum_a : UINT64_MAX;
	uint64_t value = masked ? condition->datum_b & mask : condition->datum_a;

	return emit_comparison(draft, abi, condition->arg, mask, forms[condition->op].test, value,
			       negated ? no : yes, negated ? yes : no);
}

static bool abi_has(const struct abi *abi, const struct recent_rule *recent)
{
	return abi->wide || recent->number >= CALL_FIRST_SHARED;
}

static bpf_label emit_recent_rules(bpf_draft *draft, const struct compiler *compiler, const struct abi *abi,
				   bool conditional, bpf_label next)
{
	for (size_t i = compiler->recent.count; i-- > 0;) {
		const struct recent_rule *recent = &compiler->recent.items[i];
		const struct rule *rule = recent->rule;

		if (!abi_has(abi, recent) || rule->verdict == compiler->rules.default_verdict ||
		    conditional != (rule->condition_count > 0))
			continue;

		bpf_label matched = bpf_return(draft, rule->verdict);

		for (size_t j = 0; j < rule->condition_count; j++)
			matched = emit_condition(draft, abi, &rule->conditions[j], matched, next);
		next = bpf_if(draft, WORD_NUMBER, BPF_JEQ, abi->base + recent->number, matched, next);
	}
	return next;
}

/* The highest number that the config names, or -1. */
static int64_t newest_named(const struct compiler *compiler, const struct abi *abi)
{
	int64_t newest = -1;

	FOR_EACH (rule, compiler->rules.list) {
		int64_t number = compiler->library.syscall_resolve_name_arch(abi->token, rule->name);

		if (number > newest && number < abi->limit)
			newest = number;
	}
	FOR_EACH (recent, compiler->recent)
		if (abi_has(abi, recent) && abi->base + recent->number > newest)
			newest = abi->base + recent->number;
	return newest;
}

static bpf_label emit_plainly_allowed(bpf_draft *draft, const struct compiler *compiler, bpf_label next)
{
	bpf_label targets[CALL_NUMBER_LIMIT + 1], allow = 0;

	for (int number = 0; number <= CALL_NUMBER_LIMIT; number++) {
		if (is_plainly_allowed(compiler, number) && !allow)
			allow = bpf_return(draft, SECCOMP_RET_ALLOW);
		targets[number] = is_plainly_allowed(compiler, number) ? allow : next;
	}
	return allow ? bpf_switch(draft, WORD_NUMBER, targets, ARRAY_SIZE(targets)) : next;
}

static bpf_label emit_abi(bpf_draft *draft, const struct compiler *compiler, const struct abi *abi,
			  bpf_label compiled, bpf_label other_abi)
{
	uint32_t fallback = compiler->rules.default_verdict;
	int64_t newest = newest_named(compiler, abi);
	bpf_label next = emit_plainly_allowed(draft, compiler, compiled);

	/* A libc tries the newest call first, and only ENOSYS makes it fall back to an older one. */
	if (newest >= 0 && !verdict_allows(fallback) && verdict_action(fallback) != SECCOMP_RET_TRACE)
		next = bpf_if(draft, WORD_NUMBER, BPF_JGT, (uint32_t)newest,
			      bpf_return(draft, SECCOMP_RET_ERRNO | ENOSYS), next);
	/* As in libseccomp, a rule without conditions outranks those with them. */
	next = emit_recent_rules(draft, compiler, abi, true, next);
	next = emit_recent_rules(draft, compiler, abi, false, next);

	next = bpf_branch(draft, BPF_JGE, abi->limit, other_abi, next);
	next = bpf_if(draft, WORD_NUMBER, BPF_JGE, abi->base, next, other_abi);
	return bpf_if(draft, WORD_ARCH, BPF_JEQ, abi->audit_arch, next, other_abi);
}

static int compile(const struct oci_seccomp *config, bool native_only, struct filter *filter,
		   const char **library_path, struct error *err)
{
	_cleanup_(compiler_close) struct compiler compiler = { 0 };
	bpf_draft draft = { 0 };

	TRY(rules_parse(config, native_only, &compiler.rules, err));
	TRY(library_open(&compiler.library, err));
	TRY(start_filter(&compiler, native_only, err));
	find_plainly_allowed(&compiler);
	TRY(add_rules(&compiler, err));
	TRY(export_program(&compiler, filter, err));

	bpf_label compiled = bpf_include(&draft, filter), start = compiled;

	for (size_t i = compiler.rules.abis.count; i-- > 0;)
		start = emit_abi(&draft, &compiler, &compiler.rules.abis.items[i], compiled, start);
	bpf_finish(&draft, start, filter);
	*library_path = compiler.library.path;
	return 0;
}

/*
 * The key is the config encoded through its schema, so that no field can be forgotten. The listener's path
 * and metadata are left out: they differ for each container and do not change the program.
 */
static const char *cache_key(struct oci_seccomp config, bool native_only)
{
	config.listener_path = config.listener_metadata = NULL;

	struct json *key = document_encode(&oci_seccomp_schema, &config);

	json_append(key, "nativeOnly", json_bool(native_only));
	json_append(key, "runtime", json_string(PACKAGE_VERSION " " BUILD_COMMIT));
	return document_print(key, 0);
}

int engine_compile(const struct oci_seccomp *config, bool native_only, struct filter *filter,
		   struct error *err)
{
	const char *key = cache_key(*config, native_only), *library_path = NULL;

	TRY(rules_flags(config, &filter->flags, err));
	log_debug("seccomp filter flags: %u", filter->flags);
	if (cache_find(key, filter))
		return 0;
	TRY(compile(config, native_only, filter, &library_path, err));
	cache_store(key, library_path, filter);
	return 0;
}
