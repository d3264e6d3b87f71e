noinst_LIBRARIES += libpolicy.a
libpolicy_a_SOURCES = \
	src/policy/config/capabilities.c src/policy/config/capabilities.h \
	src/policy/config/cgroup_location.h \
	src/policy/config/defaults.c src/policy/config/defaults.h \
	src/policy/config/hook_stages.c src/policy/config/hook_stages.h \
	src/policy/config/host_rules.c src/policy/config/host_rules.h \
	src/policy/config/patterns.c src/policy/config/patterns.h \
	src/policy/config/private_ids.c src/policy/config/private_ids.h \
	src/policy/config/proxy.c src/policy/config/proxy.h \
	src/policy/config/secret_rules.c src/policy/config/secret_rules.h \
	src/policy/config/mount_options.c src/policy/config/mount_options.h \
	src/policy/config/names.c src/policy/config/names.h \
	src/policy/config/namespace_types.c src/policy/config/namespace_types.h \
	src/policy/config/sysctl.c src/policy/config/sysctl.h \
	src/policy/config/validate.c src/policy/config/validate.h \
	src/policy/isolation/gvisor.c src/policy/isolation/gvisor.h \
	src/policy/isolation/host_kernel.c \
	src/policy/isolation/microvm.c \
	src/policy/isolation/own_kernel.c src/policy/isolation/own_kernel.h \
	src/policy/isolation/walls.c src/policy/isolation/walls.h \
	src/policy/isolation/wasm.c src/policy/isolation/wasm.h \
	src/policy/layout.h \
	src/policy/plan.c src/policy/plan.h \
	src/policy/policy.c src/policy/policy.h \
	src/policy/policy_format.c \
	src/policy/process_plan.c src/policy/process_plan.h \
	src/policy/remedies.c \
	src/policy/score.c src/policy/score.h \
	src/policy/weaknesses.c \
	src/policy/profile/changes.c \
	src/policy/profile/facts.h \
	src/policy/profile/profile.c src/policy/profile/profile.h \
	src/policy/profile/quantity.c src/policy/profile/quantity.h \
	src/policy/profile/rewrite.c src/policy/profile/rewrite.h \
	src/policy/profile/rewrite_devices.c \
	src/policy/profile/rewrite_gateway.c \
	src/policy/profile/rewrite_layout.c \
	src/policy/profile/rewrite_limits.c \
	src/policy/profile/rewrite_monitor.c \
	src/policy/profile/rewrite_mounts.c \
	src/policy/profile/rewrite_namespaces.c \
	src/policy/profile/rewrite_owners.c \
	src/policy/profile/rewrite_patterns.c \
	src/policy/profile/rewrite_pins.c \
	src/policy/profile/rewrite_process.c \
	src/policy/profile/rewrite_resources.c \
	src/policy/profile/rewrite_root.c \
	src/policy/profile/rewrite_secrets.c \
	src/policy/profile/rewrite_users.c \
	src/policy/profile/setting_values.c \
	src/policy/profile/settings.c src/policy/profile/settings.h
