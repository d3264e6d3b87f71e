# Static like init, since its root is the image.
pkglibexec_PROGRAMS += libexec/agentbox/wall-proxy
libexec_agentbox_wall_proxy_SOURCES = \
	src/wall_proxy/engine_log.c \
	src/wall_proxy/host_link.c \
	src/wall_proxy/shared_streams.c \
	src/wall_proxy/wall_proxy.h \
	src/wall_proxy/wall_proxy_main.c \
	$(LINK_SOURCES)
libexec_agentbox_wall_proxy_CFLAGS = $(libexec_agentbox_init_CFLAGS)
libexec_agentbox_wall_proxy_LDFLAGS = $(libexec_agentbox_init_LDFLAGS)
libexec_agentbox_wall_proxy_LDADD =
