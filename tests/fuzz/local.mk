# tests/fuzz/run configures a second build, with clang, and makes the targets there.
tests/fuzz/fuzz_%: $(srcdir)/tests/fuzz/fuzz_%.c $(wildcard $(srcdir)/tests/fuzz/*.h) \
		$(noinst_LIBRARIES)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(COMPILE) -fsanitize=fuzzer $(AM_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.c,$^) \
		libtools.a libgateway.a $(TLS_PROXY_LDADD) $(LDADD) $(LIBS)

# wall-proxy has no library.
tests/fuzz/fuzz_link: $(addprefix $(srcdir)/,src/wall_proxy/host_link.c src/wall_proxy/shared_streams.c $(LINK_SOURCES))

# FUZZ_TARGETS picks some: make fuzz FUZZ_TARGETS='config state' FUZZ_SECONDS=60
FUZZ_SECONDS = 600

check-fuzz:
	$(AM_V_at)$(srcdir)/tests/fuzz/run quick $(FUZZ_TARGETS)

fuzz:
	$(AM_V_at)$(srcdir)/tests/fuzz/run $(FUZZ_SECONDS) $(FUZZ_TARGETS)

.PHONY: check-fuzz fuzz

EXTRA_DIST += tests/fuzz/run tests/fuzz/seeds $(wildcard $(srcdir)/tests/fuzz/*.[ch])
