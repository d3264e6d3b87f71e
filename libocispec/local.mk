noinst_LIBRARIES += libocispec.a
libocispec_a_SOURCES = \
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
	libocispec/json_text.c libocispec/json_text.h \
	libocispec/types.h
