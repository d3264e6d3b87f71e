AM_CPPFLAGS = -include config.h -iquote $(srcdir) -iquote $(srcdir)/src \
	$(YAJL_CFLAGS) $(SECCOMP_CFLAGS) $(CAP_CFLAGS) $(SYSTEMD_CFLAGS) $(OPENSSL_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNING_CFLAGS) $(HARDENING_CFLAGS) $(SANITIZER_FLAGS) -ffunction-sections -fdata-sections
AM_LDFLAGS = $(HARDENING_LDFLAGS) -Wl,--gc-sections
ARFLAGS = cr

# From the lowest up. A layer may use only those before it, and a program may use any layer.
LAYERS = base sys policy protocol host linux runtime command
PROGRAM_FOLDERS = cli tools monitor init gateway tls_proxy wall_proxy

# The linker reads each library once, so they stand from the highest down.
# libseccomp and libsystemd are absent on purpose: only the commands that need them load them.
LAYER_ARCHIVES = libcommand.a libruntime.a liblinux.a libhost.a libprotocol.a libpolicy.a libsys.a libbase.a \
	libocispec.a
LDADD = $(LAYER_ARCHIVES) $(YAJL_LIBS) $(CAP_LIBS)

noinst_LIBRARIES =
pkglibexec_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = autogen.sh LICENSE README.md

include libocispec/local.mk
include src/base/local.mk
include src/sys/local.mk
include src/policy/local.mk
include src/protocol/local.mk
include src/host/local.mk
include src/linux/local.mk
include src/runtime/local.mk
include src/command/local.mk
include src/cli/local.mk
include src/tools/local.mk
include src/monitor/local.mk
include src/init/local.mk
include src/gateway/local.mk
include src/tls_proxy/local.mk
include src/wall_proxy/local.mk
include tests/local.mk
include tests/unit/local.mk
include tests/fuzz/local.mk
include tests/stress/local.mk
include tests/bench/local.mk
include tests/guest/local.mk
include contrib/local.mk
include docs/local.mk

# The part of agentbox that builds a sandbox, as a file of its own for an AppArmor profile to attach to.
pkglibexec_PROGRAMS += libexec/agentbox/builder
libexec_agentbox_builder_SOURCES = src/cli/builder_main.c src/cli/sandbox_builder.c

# The commit is looked up at every build, and the header changes only when that does.
BUILT_SOURCES += commit.h
CLEANFILES += commit.h layers.checked
EXTRA_DIST += contrib/check-layers contrib/write-commit

commit.h: FORCE
	$(AM_V_at)$(srcdir)/contrib/write-commit $(srcdir) $@

# BUILT_SOURCES does not reach a target that is named by itself, such as `make agentbox`.
$(libsys_a_OBJECTS) $(liblinux_a_OBJECTS) $(libcommand_a_OBJECTS) $(agentbox_OBJECTS) \
	$(foreach helper,builder gateway init monitor tls_proxy tools wall_proxy,$(libexec_agentbox_$(helper)_OBJECTS)): | commit.h

FORCE:
.PHONY: FORCE

dist-hook: commit.h
	cp commit.h $(distdir)/contrib/released-commit.h

layers.checked: $(noinst_LIBRARIES) $(bin_PROGRAMS) $(pkglibexec_PROGRAMS)
	$(AM_V_GEN)$(srcdir)/contrib/check-layers $(srcdir) '$(LAYERS)' '$(PROGRAM_FOLDERS)' && touch $@

# The name that the binary is called under selects a profile.
PROFILE_LINKS = agentbox-dev agentbox-service agentbox-strict agentbox-gvisor agentbox-microvm agentbox-wasm agentbox-oci
CLEANFILES += $(PROFILE_LINKS)

all-local: $(PROFILE_LINKS) $(PYTHON_COPIES) layers.checked

$(PROFILE_LINKS): | agentbox
	$(AM_V_GEN)ln -sf agentbox $@

install-exec-hook:
	cd "$(DESTDIR)$(bindir)" && for link in $(PROFILE_LINKS); do ln -sf agentbox $$link; done

uninstall-hook:
	cd "$(DESTDIR)$(bindir)" && rm -f $(PROFILE_LINKS)
