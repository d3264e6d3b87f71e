#include "linux/cgroup/device_rules.h"

#include <linux/bpf.h>
#include <string.h>

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"

#define ALL_ACCESS (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE | BPF_DEVCG_ACC_MKNOD)

static const struct device_rule usual_devices[] = {
	{ true, 'c', DEVICE_ANY, DEVICE_ANY, BPF_DEVCG_ACC_MKNOD },
	{ true, 'b', DEVICE_ANY, DEVICE_ANY, BPF_DEVCG_ACC_MKNOD },
	{ true, 'c', 1, 3, ALL_ACCESS },            /* null */
	{ true, 'c', 1, 5, ALL_ACCESS },            /* zero */
	{ true, 'c', 1, 7, ALL_ACCESS },            /* full */
	{ true, 'c', 1, 8, ALL_ACCESS },            /* random */
	{ true, 'c', 1, 9, ALL_ACCESS },            /* urandom */
	{ true, 'c', 5, 0, ALL_ACCESS },            /* tty */
	{ true, 'c', 5, 2, ALL_ACCESS },            /* ptmx */
	{ true, 'c', 136, DEVICE_ANY, ALL_ACCESS }, /* pts */
	{ true, 'c', 10, 200, ALL_ACCESS },         /* tun, which engines count on runc to allow */
};

static const struct {
	char letter;
	unsigned bit;
} access_kinds[] = {
	{ 'r', BPF_DEVCG_ACC_READ },
	{ 'w', BPF_DEVCG_ACC_WRITE },
	{ 'm', BPF_DEVCG_ACC_MKNOD },
};

const char *device_access_text(unsigned access)
{
	struct builder text = { 0 };

	FOR_EACH_IN_ARRAY (kind, access_kinds)
		if (access & kind->bit)
			builder_add(&text, &kind->letter, 1);
	return builder_text(&text);
}

static const char *number_text(int32_t number)
{
	return number == DEVICE_ANY ? "*" : text_format("%d", number);
}

const char *device_rule_text(const struct device_rule *rule)
{
	return text_format("%c %s:%s %s", rule->type, number_text(rule->major), number_text(rule->minor),
			   device_access_text(rule->access));
}

static bool covers(const struct device_rule *outer, const struct device_rule *inner)
{
	return outer->type == inner->type && (outer->major == DEVICE_ANY || outer->major == inner->major) &&
	       (outer->minor == DEVICE_ANY || outer->minor == inner->minor);
}

static bool overlaps(const struct device_rule *a, const struct device_rule *b)
{
	return a->type == b->type && (a->access & b->access) &&
	       (a->major == DEVICE_ANY || b->major == DEVICE_ANY || a->major == b->major) &&
	       (a->minor == DEVICE_ANY || b->minor == DEVICE_ANY || a->minor == b->minor);
}

static void add_rule(struct device_policy *policy, struct device_rule rule)
{
	bool matters = rule.allow != policy->allow_others;
	size_t kept = 0;

	FOR_EACH (earlier, policy->rules) {
		/* systemd wants all of a request in one rule, so rules that agree are merged, never split. */
		if (earlier->allow == rule.allow && covers(&rule, earlier) && covers(earlier, &rule) &&
		    earlier == &policy->rules.items[policy->rules.count - 1])
			rule.access |= earlier->access;
		if (covers(&rule, earlier) &&
		    (earlier->allow != rule.allow || !(earlier->access & ~rule.access)))
			earlier->access &= ~rule.access;
		matters |= overlaps(&rule, earlier);
		if (earlier->access)
			policy->rules.items[kept++] = *earlier;
	}
	policy->rules.count = kept;
	if (matters)
		LIST_APPEND(policy->rules, rule);
}

static bool read_number(struct oci_int given, int32_t *number)
{
	*number = given.set ? (int32_t)given.value : DEVICE_ANY;
	return given.value >= DEVICE_ANY && given.value <= INT32_MAX;
}

static int add_configured(struct device_policy *policy, const struct oci_device_rule *given,
			  struct error *err)
{
	const char *type = text_empty(given->type) ? "a" : given->type;
	const char *access = text_empty(given->access) ? "rwm" : given->access;
	struct device_rule rule = { .allow = given->allow };

	if (type[1] || !strchr("abc", type[0]))
		return fail(err, EINVAL, "type \"%s\" is not a, b or c", type);
	if (!strpbrk(access, "rwm"))
		return fail(err, EINVAL, "access \"%s\" is not made of r, w and m", access);
	/* runc takes such a rule too. */
	if (access[strspn(access, "rwm")])
		log_warning("of the device access \"%s\", only r, w and m count", access);
	if (!read_number(given->major, &rule.major) || !read_number(given->minor, &rule.minor))
		return fail(err, EINVAL, "the major or minor number is out of range");
	FOR_EACH_IN_ARRAY (kind, access_kinds)
		if (strchr(access, kind->letter))
			rule.access |= kind->bit;
	if (type[0] == 'a' && rule.major == DEVICE_ANY && rule.minor == DEVICE_ANY &&
	    rule.access == ALL_ACCESS) {
		*policy = (struct device_policy){ .allow_others = rule.allow };
		return 0;
	}
	for (const char *each = type[0] == 'a' ? "bc" : type; *each; each++) {
		rule.type = *each;
		add_rule(policy, rule);
	}
	if (policy->rules.count > DEVICE_RULES_MAX)
		return fail(err, E2BIG, "more than %d rules are in force: use wildcards", DEVICE_RULES_MAX);
	return 0;
}

int device_policy_make(const struct oci_resources *resources, struct device_policy *policy, struct error *err)
{
	*policy = (struct device_policy){ 0 };
	FOR_EACH (given, resources->devices)
		if (add_configured(policy, given, err) < 0)
			return fail_within(err, "linux.resources.devices[%td]",
					   given - resources->devices.items);
	FOR_EACH_IN_ARRAY (rule, usual_devices)
		add_rule(policy, *rule);
	return 0;
}
