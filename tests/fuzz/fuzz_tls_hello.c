/* The input is the start of a connection to port 443. */
#include <stdlib.h>
#include <string.h>

#include "gateway/tls_hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char name[HOST_NAME_SIZE], earlier_name[HOST_NAME_SIZE], again[HOST_NAME_SIZE];
	enum tls_hello verdict = tls_hello_read(data, size, name);

	if (verdict == TLS_HELLO_COMPLETE && name[0] &&
	    (!host_name_parse(name, strlen(name), again) || strcmp(name, again) != 0))
		abort();

	/* However the stream is cut into packets, later bytes must not change a verdict. */
	enum tls_hello earlier =
		tls_hello_read(data, size ? size - 1 - data[size - 1] % size : 0, earlier_name);

	if (earlier != TLS_HELLO_INCOMPLETE &&
	    (earlier != verdict || (verdict == TLS_HELLO_COMPLETE && strcmp(name, earlier_name) != 0)))
		abort();
	return 0;
}
