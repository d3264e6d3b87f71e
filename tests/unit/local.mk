UNIT_TESTS = \
	tests/unit/test_cgroup_settings \
	tests/unit/test_cgroup_usage \
	tests/unit/test_channel \
	tests/unit/test_gateway_confine \
	tests/unit/test_gateway_parsers \
	tests/unit/test_gateway_rules \
	tests/unit/test_libocispec \
	tests/unit/test_profile_properties \
	tests/unit/test_profile_rewrite \
	tests/unit/test_profile_settings \
	tests/unit/test_score \
	tests/unit/test_seccomp_engine \
	tests/unit/test_seccomp_lists \
	tests/unit/test_tree

if HAVE_TLS_PROXY
UNIT_TESTS += tests/unit/test_tls_pairs
endif

if HAVE_CMOCKA
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)
endif

UNIT_LDADD = libgateway.a $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_cgroup_settings_LDADD = $(UNIT_LDADD) -lm
tests_unit_test_cgroup_usage_LDADD = $(UNIT_LDADD)
tests_unit_test_channel_LDADD = $(UNIT_LDADD)
tests_unit_test_gateway_confine_LDADD = $(UNIT_LDADD)
tests_unit_test_gateway_parsers_LDADD = $(UNIT_LDADD)
tests_unit_test_gateway_rules_LDADD = $(UNIT_LDADD)
tests_unit_test_libocispec_LDADD = $(UNIT_LDADD)
tests_unit_test_profile_properties_LDADD = $(UNIT_LDADD)
tests_unit_test_profile_rewrite_LDADD = $(UNIT_LDADD)
tests_unit_test_profile_settings_LDADD = $(UNIT_LDADD)
tests_unit_test_score_LDADD = $(UNIT_LDADD)
tests_unit_test_seccomp_engine_SOURCES = tests/unit/test_seccomp_engine.c tests/unit/filtered.c
tests_unit_test_seccomp_engine_LDADD = $(UNIT_LDADD)
tests_unit_test_seccomp_lists_SOURCES = tests/unit/test_seccomp_lists.c tests/unit/filtered.c
tests_unit_test_seccomp_lists_LDADD = $(UNIT_LDADD) $(SECCOMP_LIBS)
tests_unit_test_tls_pairs_LDADD = $(TLS_PROXY_LDADD) $(UNIT_LDADD)
tests_unit_test_tree_LDADD = $(UNIT_LDADD)

EXTRA_DIST += tests/unit/filtered.h tests/unit/generated.h tests/unit/test_profile.h
