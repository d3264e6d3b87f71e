#include "gateway/client_hello.h"

#include <string.h>
#include <sys/param.h>

#include "gateway/cursor.h"

#define RECORD_HANDSHAKE 22
#define VERSION_MAJOR 3
#define LONGEST_RECORD (16 * KIB)
#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

/* Accepts exactly one name. With more, the server might pick one that we did not check. */
static bool read_server_name(struct cursor extension, char name[HOST_NAME_SIZE])
{
	struct cursor list = cursor_counted(&extension, 2);
	uint32_t type = cursor_number(&list, 1);
	struct cursor host = cursor_counted(&list, 2);

	return type == NAME_TYPE_HOST && cursor_finished(&extension) && cursor_finished(&list) &&
	       host_name_parse((const char *)host.at, host.left, name);
}

static bool read_hello(struct cursor hello, char name[HOST_NAME_SIZE])
{
	name[0] = '\0';
	cursor_take(&hello, VERSION_AND_RANDOM_SIZE);
	cursor_counted(&hello, 1); /* session id */
	cursor_counted(&hello, 2); /* cipher suites */
	cursor_counted(&hello, 1); /* compression methods */
	if (cursor_finished(&hello))
		return true;

	struct cursor extensions = cursor_counted(&hello, 2);

	while (extensions.left > 0) {
		uint32_t type = cursor_number(&extensions, 2);
		struct cursor extension = cursor_counted(&extensions, 2);

		if (type == EXTENSION_SERVER_NAME && (name[0] || !read_server_name(extension, name)))
			return false;
	}
	return cursor_finished(&extensions) && cursor_finished(&hello);
}

/* `message` is the payload of the TLS records so far, joined: a ClientHello may span several. */
static enum client_hello read_message(struct cursor message, char name[HOST_NAME_SIZE])
{
	uint32_t type = cursor_number(&message, 1), length = cursor_number(&message, 3);
	struct cursor hello = cursor_take(&message, length);

	if (type != CLIENT_HELLO || length > CLIENT_HELLO_LIMIT)
		return CLIENT_HELLO_INVALID;
	if (message.failed)
		return CLIENT_HELLO_INCOMPLETE;
	return message.left == 0 && read_hello(hello, name) ? CLIENT_HELLO_COMPLETE : CLIENT_HELLO_INVALID;
}

enum client_hello client_hello_read(const uint8_t *stream, size_t length, char name[HOST_NAME_SIZE])
{
	struct cursor records = { .at = stream, .left = MIN(length, CLIENT_HELLO_LIMIT) };
	enum client_hello result = CLIENT_HELLO_INCOMPLETE;
	uint8_t message[CLIENT_HELLO_LIMIT];
	size_t filled = 0;

	while (result == CLIENT_HELLO_INCOMPLETE && records.left > 0) {
		if (cursor_number(&records, 1) != RECORD_HANDSHAKE)
			return CLIENT_HELLO_INVALID;

		uint32_t version = cursor_number(&records, 2), size = cursor_number(&records, 2);

		if (!records.failed && (version >> 8 != VERSION_MAJOR || size == 0 || size > LONGEST_RECORD))
			return CLIENT_HELLO_INVALID;

		struct cursor fragment = cursor_take(&records, size);

		if (fragment.failed)
			break;
		memcpy(message + filled, fragment.at, fragment.left);
		filled += fragment.left;
		result = read_message((struct cursor){ .at = message, .left = filled }, name);
	}
	return result == CLIENT_HELLO_INCOMPLETE && length >= CLIENT_HELLO_LIMIT ? CLIENT_HELLO_INVALID
										 : result;
}
