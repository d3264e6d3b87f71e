libagentbox_a_SOURCES += \
	src/config/host_rules.c src/config/host_rules.h \
	src/gateway/confine.c src/gateway/confine.h \
	src/gateway/connections.c src/gateway/connections.h \
	src/gateway/cursor.h \
	src/gateway/dialer.c src/gateway/dialer.h \
	src/gateway/dns.c src/gateway/dns.h \
	src/gateway/doors.c src/gateway/doors.h \
	src/gateway/events.c src/gateway/events.h \
	src/gateway/gateway.h \
	src/gateway/lookup.c src/gateway/lookup.h \
	src/gateway/loop.c src/gateway/loop.h \
	src/gateway/name_files.c src/gateway/name_files.h \
	src/gateway/pump.c src/gateway/pump.h \
	src/gateway/relay.c src/gateway/relay.h \
	src/gateway/sockets.c src/gateway/sockets.h \
	src/gateway/stand_ins.c src/gateway/stand_ins.h \
	src/gateway/start.c \
	src/gateway/steering.c src/gateway/steering.h \
	src/gateway/tls_hello.c src/gateway/tls_hello.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_gateway_rules tests/unit/test_gateway_parsers tests/unit/test_gateway_confine
TESTS += tests/unit/test_gateway_rules tests/unit/test_gateway_parsers tests/unit/test_gateway_confine
tests_unit_test_gateway_rules_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_gateway_parsers_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_gateway_confine_LDADD = $(LDADD) $(CMOCKA_LIBS)
endif

EXTRA_DIST += \
	tests/fuzz/fuzz_dns.c tests/fuzz/fuzz_tls_hello.c \
	$(wildcard $(srcdir)/tests/bench/relay* $(srcdir)/contrib/examples/code-service/*)
