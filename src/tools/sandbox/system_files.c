/* What a sandbox without an image gets of the host's system directories. */
#include "tools/sandbox/sandbox_config.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/list.h"

static const char *const system_directories[] = { "/usr",   "/bin",   "/sbin",  "/lib",
						  "/lib32", "/lib64", "/libx32" };

/* Whatever these match in /etc holds no secret on any usual system. */
static const char *const shared_in_etc[] = {
	"alternatives", "fonts",      "java",      "java-*-openjdk", "ld.so.cache", "localtime",
	"mime.types",   "os-release", "protocols", "services",       "terminfo",    "crypto-policies",
};

/* Listed one by one, because the directories beside them hold private keys. */
static const char *const trust_stores[] = { "/etc/ssl/certs",    "/etc/ssl/openssl.cnf",
					    "/etc/ssl/cert.pem", "/etc/ca-certificates/extracted",
					    "/etc/pki/ca-trust", "/etc/pki/tls/certs" };

void layout_add_bind(struct oci_config *config, const char *source, const char *destination, bool writable)
{
	LIST_APPEND(config->mounts,
		    (struct oci_mount){ .destination = destination,
					.type = "bind",
					.source = source,
					.options = strings_split(writable ? "rbind" : "rbind rro", " ") });
}

static bool is_in_system(const char *path)
{
	FOR_EACH_IN_ARRAY (directory, system_directories)
		if (path_within(path, *directory))
			return true;
	return false;
}

/* These errors say that the host has no such file for us. Any other would leave a hole in the sandbox. */
static int unless_absent(int result, const char *path, struct error *err)
{
	bool absent = result == -ENOENT || result == -ENOTDIR || result == -EACCES || result == -ELOOP;

	return absent ? 0 : fail_code(err, result, "cannot examine %s", path);
}

/* A link that leads into what is shared anyway is cheaper to repeat than to mount. */
static int share(struct oci_config *config, struct root_recipe *root, const char *path, struct error *err)
{
	const char *link;
	int result = link_read(AT_FDCWD, path, &link);

	if (result < 0 && result != -EINVAL)
		return unless_absent(result, path, err);
	if (result == 0 && is_in_system(path_clean(path_absolute(text_format("%s/..", path), link))))
		LIST_APPEND(root->files, (struct root_file){ .path = path, .link = link });
	else if (result == 0 && access(path, F_OK) < 0)
		return unless_absent(negative_errno(), path, err);
	else
		layout_add_bind(config, path, path, false);
	return 0;
}

static void add_accounts(struct root_recipe *root)
{
	const char *passwd = "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n";
	const char *group = "root:x:0:\nnogroup:x:65534:\n";

	if (geteuid() != 0)
		passwd = text_format("%ssandbox:x:%u:%u::/tmp:/bin/sh\n", passwd, geteuid(), getegid());
	if (geteuid() != 0 && getegid() != 0)
		group = text_format("%ssandbox:x:%u:\n", group, getegid());
	LIST_APPEND(root->files, (struct root_file){ .path = "/etc/passwd", .text = passwd });
	LIST_APPEND(root->files, (struct root_file){ .path = "/etc/group", .text = group });
}

int layout_add_system(struct oci_config *config, struct root_recipe *root, bool host_network,
		      struct error *err)
{
	oci_strings names = { 0 };

	add_accounts(root);
	FOR_EACH_IN_ARRAY (directory, system_directories)
		TRY(share(config, root, *directory, err));
	FOR_EACH_IN_ARRAY (store, trust_stores)
		TRY(share(config, root, *store, err));

	int result = directory_list(AT_FDCWD, "/etc", &names);

	if (result < 0)
		return unless_absent(result, "/etc", err);
	FOR_EACH (name, names) {
		FOR_EACH_IN_ARRAY (pattern, shared_in_etc)
			if (**name == **pattern && fnmatch(*pattern, *name, 0) == 0)
				TRY(share(config, root, text_format("/etc/%s", *name), err));
		if (host_network && (text_equal(*name, "hosts") || text_equal(*name, "resolv.conf")))
			TRY(share(config, root, text_format("/etc/%s", *name), err));
	}
	return 0;
}
