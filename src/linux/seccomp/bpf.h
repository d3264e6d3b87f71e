/*
 * An assembler for classic BPF. Jumps only go forwards, so a program is built from its end: each function
 * takes the labels of where to go next, and returns the label of what it added.
 */
#pragma once

#include <linux/audit.h>
#include <linux/seccomp.h>

#include "linux/seccomp/filter.h"

#if defined(__x86_64__)
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define NATIVE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#else
#error "agentbox runs on x86-64 and little-endian aarch64"
#endif

/* What bpf_load can read: words of struct seccomp_data. */
#define WORD_ARCH offsetof(struct seccomp_data, arch)
#define WORD_NUMBER offsetof(struct seccomp_data, nr)
#define WORD_LOW(argument) (offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (argument))
#define WORD_HIGH(argument) (WORD_LOW(argument) + sizeof(uint32_t))

/* The instructions, last first. */
typedef OCI_LIST(struct sock_filter) bpf_draft;
/* How many instructions there are from here to the end. */
typedef size_t bpf_label;

bpf_label bpf_add(bpf_draft *draft, struct sock_filter instruction);
bpf_label bpf_return(bpf_draft *draft, uint32_t verdict);
bpf_label bpf_jump(bpf_draft *draft, bpf_label target);
/* Any instruction that is neither a jump nor a return. */
bpf_label bpf_step(bpf_draft *draft, uint16_t code, uint32_t operand, bpf_label next);
bpf_label bpf_load(bpf_draft *draft, size_t word, bpf_label next);
/* `test` is BPF_JEQ, BPF_JGT, BPF_JGE or BPF_JSET, and compares the word last loaded with `operand`. */
bpf_label bpf_branch(bpf_draft *draft, uint16_t test, uint32_t operand, bpf_label yes, bpf_label no);
/* Loads a word, and branches on it. */
bpf_label bpf_if(bpf_draft *draft, size_t word, uint16_t test, uint32_t operand, bpf_label yes, bpf_label no);
/* Loads a word, and goes to the target of that number. The last target stands for every higher one too. */
bpf_label bpf_switch(bpf_draft *draft, size_t word, const bpf_label *targets, size_t count);
bpf_label bpf_include(bpf_draft *draft, const struct filter *program);

/* Sets the code and the length of `program`, and leaves its flags. */
void bpf_finish(bpf_draft *draft, bpf_label start, struct filter *program);

/*
 * Interprets the program, to give the verdict that the kernel would. An instruction that neither we nor
 * libseccomp generate gives SECCOMP_RET_KILL_PROCESS.
 */
uint32_t bpf_run(const struct filter *program, const struct seccomp_data *call);

static inline uint32_t verdict_action(uint32_t verdict)
{
	return verdict & SECCOMP_RET_ACTION_FULL;
}

static inline bool verdict_allows(uint32_t verdict)
{
	return verdict_action(verdict) == SECCOMP_RET_ALLOW || verdict_action(verdict) == SECCOMP_RET_LOG;
}
