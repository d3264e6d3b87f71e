# Static, to run in any root, and so without sanitizers.
check_PROGRAMS += tests/probe/probe
tests_probe_probe_SOURCES = \
	tests/probe/facts.c \
	tests/probe/main.c tests/probe/probe.h \
	tests/probe/syscalls.c
tests_probe_probe_CFLAGS = -std=gnu11 $(WARNING_CFLAGS)
tests_probe_probe_LDFLAGS = -static
tests_probe_probe_LDADD =
