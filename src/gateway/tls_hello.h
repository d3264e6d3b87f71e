/* The server name in a TLS ClientHello (RFC 8446 and RFC 6066). Pure. */
#pragma once

#include <stdint.h>

#include "config/host_rules.h"

/* A hello that has not ended within this many bytes of the stream is invalid. */
#define TLS_HELLO_LIMIT (32 * KIB)

enum tls_hello {
	TLS_HELLO_INCOMPLETE,
	TLS_HELLO_INVALID,
	TLS_HELLO_COMPLETE,
};

/* `stream` is all that a client has sent so far. A complete hello without a server name gives "". */
enum tls_hello tls_hello_read(const uint8_t *stream, size_t length, char name[HOST_NAME_SIZE]);
