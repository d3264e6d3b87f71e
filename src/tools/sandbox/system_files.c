/* What a sandbox without an image gets of the host's system directories. */
#include "tools/sandbox/sandbox_config.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/list.h"

#define MOST_DEPTH 8

static const char *const system_directories[] = { "/usr",   "/bin",   "/sbin",  "/lib",
						  "/lib32", "/lib64", "/libx32" };

/*
 * Patterns in /etc. None is a place where people put a password, a token or a key, so those that are, such
 * as gitconfig, pip.conf, npmrc, Maven's settings.xml and R's Renviron.site, are left out on purpose.
 */
static const char *const shared_in_etc[] = {
	/* The system */
	"alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime timezone os-release",
	"debian_version lsb-release redhat-release protocols services mime.types terminfo inputrc",
	/* CA certificates, one by one, because the directories beside them hold private keys */
	"ssl/certs ssl/cert.pem ssl/ca-bundle.pem ssl/openssl.cnf ca-certificates/extracted crypto-policies",
	"pki/ca-trust pki/java pki/tls/certs pki/tls/cert.pem pki/tls/cacert.pem pki/tls/openssl.cnf",
	/* Languages and their build tools */
	"java java-*-openjdk maven/m2.conf maven/logging m2.conf groovy matplotlibrc",
	"php/*/cli php/*/mods-available php.ini php.d perl/XML R/Renviron R/Makeconf R/ldpaths "
	"R/repositories",
	"ocamlfind.conf fpc*.cfg gnucobol mono/config mono/*/machine.config clang openmpi",
	/* Documents and pictures */
	"fonts manpath.config man_db.conf groff papersize texmf ghostscript ImageMagick-* xml sgml "
	"libreoffice",
};

/* What packages generate when they are installed. */
static const char *const shared_in_var[] = {
	"/var/cache/fontconfig", "/var/lib/ca-certificates", "/var/lib/gems",        "/var/lib/ghc",
	"/var/lib/ghostscript",  "/var/lib/texmf",           "/var/lib/libreoffice",
};

static bool is_in_system(const char *path)
{
	FOR_EACH_IN_ARRAY (directory, system_directories)
		if (path_within(path, *directory))
			return true;
	return false;
}

/* To pass over any other error would leave a hole in the sandbox. */
static int unless_absent(int result, const char *path, struct error *err)
{
	return path_is_absent(result) ? 0 : fail_code(err, result, "cannot examine %s", path);
}

static bool is_public(const struct stat *status)
{
	return (status->st_mode & S_IROTH) && (S_ISREG(status->st_mode) || (status->st_mode & S_IXOTH));
}

static void close_directory(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}

/* A key may lie among the certificates, and root could read it. Most entries are links, which cost nothing.
 */
/* NOLINTNEXTLINE(misc-no-recursion): at most MOST_DEPTH deep */
static int mask_private_files(struct view *view, const char *path, int depth, struct error *err)
{
	_cleanup_(close_directory) DIR *directory = opendir(path);
	const struct dirent *entry;

	if (!directory)
		return fail_errno(err, "cannot examine %s", path);
	while (errno = 0, entry = readdir(directory)) {
		struct stat status;

		if (entry->d_type == DT_LNK || text_equal(entry->d_name, ".") ||
		    text_equal(entry->d_name, ".."))
			continue;

		const char *inner = path_absolute(path, entry->d_name);

		if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			TRY(unless_absent(negative_errno(), inner, err));
		else if (!is_public(&status) || (S_ISDIR(status.st_mode) && depth == MOST_DEPTH))
			LIST_APPEND(view->masks, inner);
		else if (S_ISDIR(status.st_mode))
			TRY(mask_private_files(view, inner, depth + 1, err));
	}
	return errno ? fail_errno(err, "cannot examine %s", path) : 0;
}

static int share(struct view *view, const char *path, struct error *err)
{
	const char *link, *source = path;
	int result = link_read(AT_FDCWD, path, &link);
	struct stat status;

	if (result < 0 && result != -EINVAL)
		return unless_absent(result, path, err);
	/* A link that leads into what is shared anyway is cheaper to repeat than to mount. */
	if (result == 0 && is_in_system(path_clean(path_absolute(path_parent(path), link)))) {
		LIST_APPEND(view->root.files, (struct root_file){ .path = path, .link = link });
		return 0;
	}
	if (stat(path, &status) < 0 || (result == 0 && !(source = path_real(path))))
		return unless_absent(negative_errno(), path, err);
	if (!is_public(&status) && !is_in_system(path))
		return 0;
	view_add(view, (struct share){ .source = source, .destination = path, .system = true });
	return S_ISDIR(status.st_mode) && text_after(path, "/etc/") ? mask_private_files(view, path, 0, err)
								    : 0;
}

static int list_unless_absent(const char *directory, oci_strings *names, struct error *err)
{
	int result = directory_list(AT_FDCWD, directory, names);

	return result < 0 ? unless_absent(result, directory, err) : 0;
}

/* `names` are those in `directory`. glob(3) will not do, since it takes a failed stat for an absent file. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each part of a pattern */
static int share_matches(struct view *view, const char *directory, oci_strings names, const char *pattern,
			 struct error *err)
{
	const char *first = text_copy_part(pattern, strcspn(pattern, "/")), *rest = pattern + strlen(first);

	FOR_EACH (name, names) {
		if ((*first != '*' && **name != *first) || fnmatch(first, *name, FNM_PERIOD) != 0)
			continue;

		const char *path = path_absolute(directory, *name);
		oci_strings inner = { 0 };

		if (strchr(rest, '*')) {
			TRY(list_unless_absent(path, &inner, err));
			TRY(share_matches(view, path, inner, rest + 1, err));
		} else {
			TRY(share(view, text_format("%s%s", path, rest), err));
		}
	}
	return 0;
}

int share_system(struct view *view, bool host_network, struct error *err)
{
	oci_strings names = { 0 },
		    patterns = { .items = (const char **)shared_in_etc, .count = ARRAY_SIZE(shared_in_etc) };

	/* Most patterns are for what is not installed, so they are all tried on one listing. */
	TRY(list_unless_absent("/etc", &names, err));
	FOR_EACH_IN_ARRAY (directory, system_directories)
		TRY(share(view, *directory, err));
	FOR_EACH_IN_ARRAY (directory, shared_in_var)
		TRY(share(view, *directory, err));
	patterns = strings_split(
		text_format("%s %s", strings_join(patterns, " "), host_network ? "hosts resolv.conf" : ""),
		" ");
	FOR_EACH (pattern, patterns)
		TRY(share_matches(view, "/etc", names, *pattern, err));
	return 0;
}
