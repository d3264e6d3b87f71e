/* An image's /etc/passwd and /etc/hosts, and the host's /etc/hosts and /etc/resolv.conf. */
#include "fuzz.h"

#include <sys/mman.h>

#include "gateway/name_files.h"
#include "linux/rootfs/rootfs_steps.h"
#include "sys/passwd.h"

static void read_as_the_gateway(const char *text, size_t length)
{
	_cleanup_close_ int file = memfd_create("input", MFD_CLOEXEC);
	struct name_servers servers = { 0 };
	struct dns_answer answer = { 0 };
	char name[HOST_NAME_SIZE];

	REQUIRE(pwrite(file, text, length, 0) == (ssize_t)length);
	hosts_file_find(file, "box.example.com", &answer);
	REQUIRE(answer.count <= ARRAY_SIZE(answer.addresses) && lseek(file, 0, SEEK_SET) == 0);
	resolv_conf_read(file, &servers);
	REQUIRE(servers.count <= ARRAY_SIZE(servers.addresses));
	for (size_t turn = 0; resolv_conf_candidate(&servers, "box", turn, name); turn++)
		REQUIRE(turn <= servers.domain_count && (!name[0] || text_after(name, "box")));
}

static void fuzz(const char *text, size_t length)
{
	const char *hosts = hosts_rewrite(text, "box", false);
	struct passwd_entry entry;

	REQUIRE(strstr(hosts, "localhost") && strstr(hosts, "box"));
	REQUIRE(text_equal(hosts_rewrite(hosts, "box", false), hosts));
	REQUIRE(strstr(hosts_rewrite(text, "box", true), "localhost"));
	read_as_the_gateway(text, length);
	if (passwd_find(text, length % 2 ? 0 : 1000, &entry))
		REQUIRE(!strpbrk(entry.home, ":\r\n") && strstr(text, entry.home) &&
			strstr(text, entry.name));
}
