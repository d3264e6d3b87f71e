#include "linux/seccomp/bpf.h"

#include <string.h>

#include "base/list.h"

bpf_label bpf_add(bpf_draft *draft, struct sock_filter instruction)
{
	LIST_APPEND(*draft, instruction);
	return draft->count;
}

bpf_label bpf_return(bpf_draft *draft, uint32_t verdict)
{
	return bpf_add(draft, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict));
}

bpf_label bpf_jump(bpf_draft *draft, bpf_label target)
{
	return bpf_add(draft, (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, draft->count - target));
}

bpf_label bpf_step(bpf_draft *draft, uint16_t code, uint32_t operand, bpf_label next)
{
	if (next != draft->count)
		bpf_jump(draft, next);
	return bpf_add(draft, (struct sock_filter)BPF_STMT(code, operand));
}

bpf_label bpf_load(bpf_draft *draft, size_t word, bpf_label next)
{
	return bpf_step(draft, BPF_LD | BPF_W | BPF_ABS, word, next);
}

bpf_label bpf_branch(bpf_draft *draft, uint16_t test, uint32_t operand, bpf_label yes, bpf_label no)
{
	/*
	 * A conditional branch skips at most 255 instructions, so a farther target needs an extra jump. `yes`
	 * is tested with a margin of one, because a jump added for `no` moves it further away.
	 */
	if (draft->count - yes >= UINT8_MAX)
		yes = bpf_jump(draft, yes);
	if (draft->count - no > UINT8_MAX)
		no = bpf_jump(draft, no);
	return bpf_add(draft, (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, operand,
							   draft->count - yes, draft->count - no));
}

bpf_label bpf_if(bpf_draft *draft, size_t word, uint16_t test, uint32_t operand, bpf_label yes, bpf_label no)
{
	return bpf_load(draft, word, bpf_branch(draft, test, operand, yes, no));
}

/* Consecutive numbers, from `first` up, that jump to the same target. */
struct number_range {
	uint32_t first;
	bpf_label target;
};

static bpf_label search(bpf_draft *draft, const struct number_range *ranges, size_t count)
{
	if (count == 1)
		return ranges->target;

	size_t half = count / 2;
	bpf_label upper = search(draft, ranges + half, count - half);

	return bpf_branch(draft, BPF_JGE, ranges[half].first, upper, search(draft, ranges, half));
}

bpf_label bpf_switch(bpf_draft *draft, size_t word, const bpf_label *targets, size_t count)
{
	OCI_LIST(struct number_range) ranges = { 0 };

	LIST_APPEND(ranges, (struct number_range){ .first = 0, .target = targets[0] });
	for (uint32_t number = 1; number < count; number++)
		if (targets[number] != targets[number - 1])
			LIST_APPEND(ranges,
				    (struct number_range){ .first = number, .target = targets[number] });
	return bpf_load(draft, word, search(draft, ranges.items, ranges.count));
}

bpf_label bpf_include(bpf_draft *draft, const struct filter *program)
{
	for (size_t i = program->length; i-- > 0;)
		bpf_add(draft, program->code[i]);
	return draft->count;
}

void bpf_finish(bpf_draft *draft, bpf_label start, struct filter *program)
{
	if (start != draft->count)
		bpf_jump(draft, start);

	struct sock_filter *code = NEW_ARRAY(struct sock_filter, draft->count);

	for (size_t i = 0; i < draft->count; i++)
		code[i] = draft->items[draft->count - 1 - i];
	program->code = code;
	program->length = draft->count;
}

uint32_t bpf_run(const struct filter *program, const struct seccomp_data *call)
{
	uint32_t a = 0, x = 0;

	for (size_t at = 0; at < program->length; at++) {
		struct sock_filter step = program->code[at];

		switch (step.code) {
		case BPF_LD | BPF_W | BPF_ABS:
			if (step.k > sizeof(*call) - sizeof(a))
				return SECCOMP_RET_KILL_PROCESS;
			memcpy(&a, (const char *)call + step.k, sizeof(a));
			break;
		case BPF_LDX | BPF_IMM:
			x = step.k;
			break;
		case BPF_MISC | BPF_TXA:
			a = x;
			break;
		case BPF_ALU | BPF_AND | BPF_K:
			a &= step.k;
			break;
		case BPF_JMP | BPF_JA:
			at += step.k;
			break;
		case BPF_JMP | BPF_JEQ | BPF_K:
			at += a == step.k ? step.jt : step.jf;
			break;
		case BPF_JMP | BPF_JGT | BPF_K:
			at += a > step.k ? step.jt : step.jf;
			break;
		case BPF_JMP | BPF_JGE | BPF_K:
			at += a >= step.k ? step.jt : step.jf;
			break;
		case BPF_JMP | BPF_JSET | BPF_K:
			at += a & step.k ? step.jt : step.jf;
			break;
		case BPF_RET | BPF_K:
			return step.k;
		case BPF_RET | BPF_A:
			return a;
		default:
			return SECCOMP_RET_KILL_PROCESS;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}
