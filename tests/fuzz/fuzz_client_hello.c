/* The input is the start of a connection to port 443. */
#include <stdlib.h>
#include <string.h>

#include "gateway/client_hello.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char name[HOST_NAME_SIZE], earlier_name[HOST_NAME_SIZE], again[HOST_NAME_SIZE];
	enum client_hello verdict = client_hello_read(data, size, name);

	if (verdict == CLIENT_HELLO_COMPLETE && name[0] &&
	    (!host_name_parse(name, strlen(name), again) || strcmp(name, again) != 0))
		abort();

	/* However the stream is cut into packets, later bytes must not change a verdict. */
	enum client_hello earlier =
		client_hello_read(data, size ? size - 1 - data[size - 1] % size : 0, earlier_name);

	if (earlier != CLIENT_HELLO_INCOMPLETE &&
	    (earlier != verdict || (verdict == CLIENT_HELLO_COMPLETE && strcmp(name, earlier_name) != 0)))
		abort();
	return 0;
}
