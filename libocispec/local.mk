libagentbox_a_SOURCES += \
	libocispec/decode.c \
	libocispec/encode.c \
	libocispec/features.c libocispec/features.h \
	libocispec/fields.h \
	libocispec/json.h \
	libocispec/oci.c libocispec/oci.h \
	libocispec/oci_process.c \
	libocispec/oci_resources.c \
	libocispec/parse.c \
	libocispec/print.c \
	libocispec/schema.h \
	libocispec/text.c libocispec/text.h \
	libocispec/types.h

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/test_libocispec
TESTS += tests/unit/test_libocispec
tests_unit_test_libocispec_LDADD = $(LDADD) $(CMOCKA_LIBS)
endif
