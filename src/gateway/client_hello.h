/* Parses the server name (SNI) out of a TLS ClientHello (RFC 8446 and RFC 6066). No I/O. */
#pragma once

#include <stdint.h>

#include "policy/config/host_rules.h"

/* A ClientHello that has not ended within this many bytes of the stream is invalid. */
#define CLIENT_HELLO_LIMIT (32 * KIB)

enum client_hello {
	CLIENT_HELLO_INCOMPLETE,
	CLIENT_HELLO_INVALID,
	CLIENT_HELLO_COMPLETE,
};

/* `stream` is all that a client has sent so far. A complete ClientHello without a server name gives "". */
enum client_hello client_hello_read(const uint8_t *stream, size_t length, char name[HOST_NAME_SIZE]);
