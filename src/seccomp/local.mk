libagentbox_a_SOURCES += \
	src/seccomp/bpf.c src/seccomp/bpf.h \
	src/seccomp/cache.c src/seccomp/cache.h \
	src/seccomp/calls.c src/seccomp/calls.h \
	src/seccomp/engine.c src/seccomp/engine.h \
	src/seccomp/filter.c src/seccomp/filter.h \
	src/seccomp/library.c src/seccomp/library.h \
	src/seccomp/lists.c src/seccomp/lists.h \
	src/seccomp/rules.c src/seccomp/rules.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_seccomp_lists tests/unit/test_seccomp_engine
TESTS += tests/unit/test_seccomp_lists tests/unit/test_seccomp_engine
tests_unit_test_seccomp_lists_SOURCES = tests/unit/test_seccomp_lists.c tests/unit/filtered.c tests/unit/filtered.h
tests_unit_test_seccomp_lists_LDADD = $(LDADD) $(SECCOMP_LIBS) $(CMOCKA_LIBS)
tests_unit_test_seccomp_engine_SOURCES = tests/unit/test_seccomp_engine.c tests/unit/filtered.c tests/unit/filtered.h
tests_unit_test_seccomp_engine_LDADD = $(LDADD) $(CMOCKA_LIBS)
endif
