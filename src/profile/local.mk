agentbox_SOURCES += src/cli/cmd_doctor.c

libagentbox_a_SOURCES += \
	src/doctor/cgroups.c \
	src/doctor/doctor.c src/doctor/doctor.h \
	src/doctor/engines.c \
	src/doctor/trial.c \
	src/doctor/users.c \
	src/launch/resolve.c \
	src/launch/survey.c src/launch/survey.h \
	src/launch/survey_sockets.c \
	src/launch/survey_sources.c \
	src/profile/changes.c \
	src/profile/devices.c \
	src/profile/facts.c src/profile/facts.h \
	src/profile/files.c \
	src/profile/limits.c \
	src/profile/mounts.c \
	src/profile/namespaces.c \
	src/profile/privilege.c \
	src/profile/profile.c src/profile/profile.h \
	src/profile/quantity.c src/profile/quantity.h \
	src/profile/resources.c \
	src/profile/rewrite.c src/profile/rewrite.h \
	src/profile/root.c \
	src/profile/settings.c src/profile/settings.h \
	src/profile/supervision.c \
	src/profile/values.c

if HAVE_CMOCKA
PROFILE_TESTS = \
	tests/unit/test_profile_properties \
	tests/unit/test_profile_rewrite \
	tests/unit/test_profile_settings
check_PROGRAMS += $(PROFILE_TESTS)
TESTS += $(PROFILE_TESTS)
tests_unit_test_profile_properties_SOURCES = tests/unit/test_profile_properties.c tests/unit/test_profile.h
tests_unit_test_profile_properties_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_profile_rewrite_SOURCES = tests/unit/test_profile_rewrite.c tests/unit/test_profile.h
tests_unit_test_profile_rewrite_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_profile_settings_SOURCES = tests/unit/test_profile_settings.c tests/unit/test_profile.h
tests_unit_test_profile_settings_LDADD = $(LDADD) $(CMOCKA_LIBS)
endif
