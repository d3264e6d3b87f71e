libagentbox_a_SOURCES += \
	src/seccomp/bpf.c src/seccomp/bpf.h \
	src/seccomp/cache.c src/seccomp/cache.h \
	src/seccomp/calls.c src/seccomp/calls.h \
	src/seccomp/engine.c src/seccomp/engine.h \
	src/seccomp/filter.c src/seccomp/filter.h \
	src/seccomp/library.c src/seccomp/library.h \
	src/seccomp/lists.c src/seccomp/lists.h \
	src/seccomp/rules.c src/seccomp/rules.h
