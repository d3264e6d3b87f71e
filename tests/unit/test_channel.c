/* Descriptors that travel with a channel's messages. */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/resource.h>

#include "sys/channel.h"
#include "sys/file.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static int receive_without_room(int sent, struct message *message)
{
	_cleanup_close_ int sender = -1, receiver = -1;
	struct error err = { 0 };
	struct rlimit usual;

	assert_int_equal(channel_make(&sender, &receiver, &err), 0);
	assert_int_equal(channel_post(sender, MESSAGE_PROCEED, 0, sent), 0);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);

	int result = channel_receive(receiver, message, &err);

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	return result;
}

static void a_lost_descriptor_is_not_taken_for_none(void **state)
{
	struct message message = MESSAGE_INIT;

	(void)state;
	assert_true(receive_without_room(STDERR_FILENO, &message) < 0);
	assert_int_equal(receive_without_room(-1, &message), 0);
	assert_int_equal(message.fd, -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_lost_descriptor_is_not_taken_for_none) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
