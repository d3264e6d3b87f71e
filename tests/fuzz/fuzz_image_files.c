/* The two files of an image that are read: /etc/passwd and /etc/hosts. */
#include "fuzz.h"

#include "rootfs/steps.h"
#include "sys/passwd.h"

static void fuzz(const char *text, size_t length)
{
	const char *hosts = hosts_rewrite(text, "box");
	struct passwd_entry entry;

	REQUIRE(strstr(hosts, "localhost") && strstr(hosts, "box"));
	REQUIRE(text_equal(hosts_rewrite(hosts, "box"), hosts));
	if (passwd_find(text, length % 2 ? 0 : 1000, &entry))
		REQUIRE(!strpbrk(entry.home, ":\r\n") && strstr(text, entry.home) &&
			strstr(text, entry.name));
}
