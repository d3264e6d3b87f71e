/* Puts a device policy in force: through files on v1, and as an eBPF program on v2. */
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/list.h"
#include "base/text.h"
#include "host/host.h"
#include "linux/cgroup/device_rules.h"
#include "linux/cgroup/hierarchy.h"
#include "sys/file.h"

static int enforce_v1(const char *path, const struct device_policy *policy, struct error *err)
{
	const char *file = policy->allow_others ? "devices.deny" : "devices.allow";
	_cleanup_close_ int list = open(text_format("%s/%s", path, file), O_WRONLY | O_CLOEXEC);

	if (list < 0)
		return fail_errno(err, "cannot open %s/%s", path, file);

	/* A new cgroup inherits its parent's list of devices, so an allow-list starts by denying all. */
	int result = policy->allow_others ? 0 : control_write(path, "devices.deny", "a");

	if (result < 0)
		return fail_code(err, result, "cannot write %s/devices.deny", path);
	FOR_EACH (rule, policy->rules) {
		const char *text = device_rule_text(rule);

		if (rule->allow == policy->allow_others)
			return fail(err, ENOTSUP,
				    "cgroup v1 cannot %s the devices \"%s\" inside a wider rule: narrow that "
				    "rule",
				    rule->allow ? "allow" : "deny", text);
		/* EPERM: the parent cgroup denies this device. It stays denied, as it would on v2. */
		if (write(list, text, strlen(text)) < 0 && !(errno == EPERM && rule->allow))
			return fail_errno(err, "cannot write \"%s\" to %s/%s", text, path, file);
	}
	return 0;
}

typedef OCI_LIST(struct bpf_insn) program;

enum {
	VERDICT = BPF_REG_0,
	REQUEST = BPF_REG_1,
	SCRATCH = BPF_REG_2,
	UNDECIDED = BPF_REG_3, /* the kinds of access that no rule has allowed yet */
};

static void emit(program *code, uint8_t operation, uint8_t target, int16_t offset, int32_t constant)
{
	LIST_APPEND(*code, (struct bpf_insn){
				   .code = operation, .dst_reg = target, .off = offset, .imm = constant });
}

static void emit_load(program *code, uint8_t target, size_t field)
{
	emit(code, BPF_LDX | BPF_MEM | BPF_W, target, (int16_t)field, 0);
	code->items[code->count - 1].src_reg = REQUEST;
}

static void emit_return(program *code, bool allow)
{
	emit(code, BPF_ALU64 | BPF_MOV | BPF_K, VERDICT, 0, allow);
	emit(code, BPF_JMP | BPF_EXIT, 0, 0, 0);
}

/* Each rule reloads the request's fields, so the BPF verifier's work stays linear in the number of rules. */
static void emit_rule(program *code, const struct device_rule *rule)
{
	const uint8_t skip_unless = BPF_JMP | BPF_JNE | BPF_K;
	size_t start = code->count;

	emit_load(code, SCRATCH, offsetof(struct bpf_cgroup_dev_ctx, access_type));
	emit(code, BPF_ALU | BPF_AND | BPF_K, SCRATCH, 0, 0xffff);
	emit(code, skip_unless, SCRATCH, 0, rule->type == 'b' ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR);
	if (rule->major != DEVICE_ANY) {
		emit_load(code, SCRATCH, offsetof(struct bpf_cgroup_dev_ctx, major));
		emit(code, skip_unless, SCRATCH, 0, rule->major);
	}
	if (rule->minor != DEVICE_ANY) {
		emit_load(code, SCRATCH, offsetof(struct bpf_cgroup_dev_ctx, minor));
		emit(code, skip_unless, SCRATCH, 0, rule->minor);
	}
	if (rule->allow) {
		emit(code, BPF_ALU | BPF_AND | BPF_K, UNDECIDED, 0, (int32_t)~rule->access);
		emit(code, skip_unless, UNDECIDED, 0, 0);
	} else {
		emit(code, BPF_JMP | BPF_JSET | BPF_K, UNDECIDED, 1, (int32_t)rule->access);
		emit(code, BPF_JMP | BPF_JA, 0, 2, 0);
	}
	emit_return(code, rule->allow);
	for (size_t at = start; at < code->count; at++)
		if (code->items[at].code == skip_unless)
			code->items[at].off = (int16_t)(code->count - at - 1);
}

static program compile(const struct device_policy *policy)
{
	program code = { 0 };

	emit_load(&code, UNDECIDED, offsetof(struct bpf_cgroup_dev_ctx, access_type));
	emit(&code, BPF_ALU | BPF_RSH | BPF_K, UNDECIDED, 0, 16);
	for (size_t left = policy->rules.count; left > 0; left--)
		emit_rule(&code, &policy->rules.items[left - 1]);
	emit_return(&code, policy->allow_others);
	return code;
}

static int enforce_v2(const char *path, const struct device_policy *policy, struct error *err)
{
	program code = compile(policy);
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
	request.insns = (uintptr_t)code.items;
	request.insn_cnt = (uint32_t)code.count;
	request.license = (uintptr_t) "Apache-2.0";
	strcpy(request.prog_name, "agentbox");

	_cleanup_close_ int filter = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));

	if (filter < 0)
		return fail_errno(err, "cannot load the device filter, which needs bpf(2)");

	_cleanup_close_ int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0)
		return fail_errno(err, "cannot open %s", path);
	memset(&request, 0, sizeof(request));
	request.target_fd = (uint32_t)directory;
	request.attach_bpf_fd = (uint32_t)filter;
	request.attach_type = BPF_CGROUP_DEVICE;
	request.attach_flags = BPF_F_ALLOW_MULTI;
	if (syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof(request)) < 0)
		return fail_errno(err, "cannot attach the device filter to %s", path);
	return 0;
}

int device_policy_enforce(const struct cgroup *cgroup, const struct device_policy *policy, struct error *err)
{
	const struct cgroup_directory *v1 = cgroup_v1_directory(cgroup, "devices");
	const struct cgroup_directory *v2 = cgroup_v2_directory(cgroup);

	if (host_rootless() || (policy->allow_others && policy->rules.count == 0))
		return 0;
	if (v1)
		return enforce_v1(v1->path, policy, err);
	if (v2)
		return enforce_v2(v2->path, policy, err);
	return fail(err, ENOTSUP,
		    "cannot restrict devices: mount the devices cgroup at " CGROUP_ROOT "/devices");
}
