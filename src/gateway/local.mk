libagentbox_a_SOURCES += \
	src/config/host_rules.c src/config/host_rules.h \
	src/gateway/gateway.h
