noinst_LIBRARIES += libprotocol.a
libprotocol_a_SOURCES = \
	src/protocol/copy_pack.c \
	src/protocol/copy_stream.c src/protocol/copy_stream.h \
	src/protocol/copy_unpack.c \
	src/protocol/gateway_messages.c src/protocol/gateway_messages.h \
	src/protocol/init_messages.c src/protocol/init_messages.h \
	src/protocol/monitor_messages.h \
	src/protocol/outcome.c src/protocol/outcome.h \
	src/protocol/report.c src/protocol/report.h \
	src/protocol/requests.c \
	src/protocol/sandbox_messages.h \
	src/protocol/setup_messages.h \
	src/protocol/tls_proxy_messages.c src/protocol/tls_proxy_messages.h \
	src/protocol/vm_boot.h \
	src/protocol/wall_messages.h

# Only the static programs use these, and each compiles them itself.
LINK_SOURCES = src/protocol/link.c src/protocol/link.h src/protocol/link_channels.c \
	src/protocol/packets.c src/protocol/packets.h
