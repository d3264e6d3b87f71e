libagentbox_a_SOURCES += \
	src/cgroup/bus.c src/cgroup/bus.h \
	src/cgroup/cgroup.c src/cgroup/cgroup.h \
	src/cgroup/changes.c src/cgroup/changes.h \
	src/cgroup/controllers.c src/cgroup/controllers.h \
	src/cgroup/device_filter.c \
	src/cgroup/devices.c src/cgroup/devices.h \
	src/cgroup/directory.c src/cgroup/directory.h \
	src/cgroup/exec.c \
	src/cgroup/hierarchy.c src/cgroup/hierarchy.h \
	src/cgroup/limits.c src/cgroup/limits.h \
	src/cgroup/locate.c \
	src/cgroup/permission.c src/cgroup/permission.h \
	src/cgroup/processes.c src/cgroup/processes.h \
	src/cgroup/scope.c src/cgroup/scope.h \
	src/cgroup/settings.c src/cgroup/settings.h \
	src/cgroup/stats.c src/cgroup/stats.h \
	src/cgroup/unit.c src/cgroup/unit.h \
	src/cgroup/usage.c src/cgroup/usage.h \
	src/cgroup/variant.c src/cgroup/variant.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_cgroup_settings tests/unit/test_cgroup_usage
TESTS += tests/unit/test_cgroup_settings tests/unit/test_cgroup_usage
tests_unit_test_cgroup_settings_LDADD = $(LDADD) $(CMOCKA_LIBS) -lm
tests_unit_test_cgroup_usage_LDADD = $(LDADD) $(CMOCKA_LIBS)
endif
