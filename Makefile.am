AM_CPPFLAGS = -include config.h -iquote $(srcdir) -iquote $(srcdir)/src \
	$(YAJL_CFLAGS) $(SECCOMP_CFLAGS) $(CAP_CFLAGS) $(SYSTEMD_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNING_CFLAGS) $(HARDENING_CFLAGS) $(SANITIZER_FLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)
ARFLAGS = cr

# Everything but the command line is one library, which the unit tests link too.
# libseccomp and libsystemd are absent on purpose: only the commands that need them load them.
noinst_LIBRARIES = libagentbox.a
libagentbox_a_SOURCES =
LDADD = libagentbox.a $(YAJL_LIBS) $(CAP_LIBS)

bin_PROGRAMS = agentbox
agentbox_SOURCES =

noinst_PROGRAMS =
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = autogen.sh LICENSE README.md

include libocispec/local.mk
include src/local.mk
include tests/local.mk
include tests/unit/local.mk
include tests/fuzz/local.mk
include tests/stress/local.mk
include tests/bench/local.mk
include tests/guest/local.mk
include contrib/local.mk
include docs/local.mk

# The name that the binary is called under selects a profile.
PROFILE_LINKS = agentbox-strict agentbox-oci
CLEANFILES += $(PROFILE_LINKS)

all-local: $(PROFILE_LINKS)

$(PROFILE_LINKS): | agentbox
	$(AM_V_GEN)ln -sf agentbox $@

install-exec-hook:
	cd "$(DESTDIR)$(bindir)" && for link in $(PROFILE_LINKS); do ln -sf agentbox $$link; done

uninstall-hook:
	cd "$(DESTDIR)$(bindir)" && rm -f $(PROFILE_LINKS)
