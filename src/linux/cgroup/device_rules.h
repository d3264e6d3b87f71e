/* Which devices a container may use. For each kind of access, the last rule that matches decides. */
#pragma once

#include "base/error.h"
#include "libocispec/oci.h"
#include "policy/config/cgroup_location.h"

#define DEVICE_ANY (-1)
#define DEVICE_RULES_MAX 1024

struct device_rule {
	bool allow;
	char type; /* 'b' or 'c' */
	int32_t major, minor;
	unsigned access; /* BPF_DEVCG_ACC_* */
};

struct device_policy {
	bool allow_others;
	OCI_LIST(struct device_rule) rules; /* only those that make a difference */
};

/* Starts by denying everything, then applies the config's rules, then allows the usual devices. No I/O. */
_must_check_ int device_policy_make(const struct oci_resources *resources, struct device_policy *policy,
				    struct error *err);
const char *device_access_text(unsigned access);
/* As v1 spells it: "c 136:* rwm". */
const char *device_rule_text(const struct device_rule *rule);

/* Does nothing for a rootless caller, who can neither install a device filter nor make a device node. */
_must_check_ int device_policy_enforce(const struct cgroup *cgroup, const struct device_policy *policy,
				       struct error *err);
