# Static, and so without sanitizers. It links no layer.
pkglibexec_PROGRAMS += libexec/agentbox/init
libexec_agentbox_init_SOURCES = \
	src/init/agent/agent.h \
	src/init/agent/agent_link.c \
	src/init/agent/agent_ordering.c \
	src/init/agent/agent_process.c \
	src/init/agent/agent_sessions.c \
	src/init/agent/gvisor_keys.c \
	src/init/agent/vm.h \
	src/init/agent/vm_boot.c \
	src/init/agent/vm_events.c \
	src/init/agent/vm_mounts.c \
	src/init/agent/vm_network.c \
	src/init/init.h \
	src/init/init_box.c \
	src/init/init_command.c \
	src/init/init_copy.c \
	src/init/init_entries.c \
	src/init/init_file.c \
	src/init/init_launch.c \
	src/init/init_main.c \
	src/init/init_processes.c \
	$(LINK_SOURCES) \
	src/protocol/copy_pack.c src/protocol/copy_stream.c src/protocol/copy_unpack.c
libexec_agentbox_init_CFLAGS = -std=gnu11 $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
libexec_agentbox_init_LDFLAGS = $(STATIC_LDFLAGS) -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections
libexec_agentbox_init_LDADD =
