#include "tools/sandbox/installations.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "tools/sandbox/host_files.h"

#define LIBRARIES "lib lib64 libexec include"

const struct manager managers[] = {
	{ "pyenv", "PYENV_ROOT", ".pyenv", "versions/*", "bin libexec plugins pyenv.d shims version",
	  "PYENV_VERSION" },
	{ "rbenv", "RBENV_ROOT", ".rbenv", "versions/*", "bin libexec plugins rbenv.d shims version",
	  "RBENV_VERSION" },
	{ "rustup", "RUSTUP_HOME", ".rustup", "toolchains/*", "settings.toml update-hashes",
	  "RUSTUP_TOOLCHAIN" },
	{ "uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", "*", "", "UV_PYTHON" },
	{ "nvm", "NVM_DIR", ".nvm", "versions/node/*" },
	{ "sdk", "SDKMAN_DIR", ".sdkman", "candidates/*/*" },
	{ 0 },
};

static const struct {
	const char *marker, *more_parts;
} kinds[] = {
	{ "pyvenv.cfg", "pyvenv.cfg" },
	{ "conda-meta", "condabin compiler_compat *-linux-gnu etc/fonts go ssl/c*.pem ssl/openssl.cnf" },
	{ "lib/python3*/os.py", "" },
	{ "include/node", "" },
	{ "lib/jvm.cfg", "conf/logging.properties conf/security jmods release" },
	{ "bin/m2.conf", "boot conf/logging" }, /* Maven */
	{ "lib/*.jar", "build.txt" },           /* Gradle, Kotlin and their like */
	{ "pkg/tool", "VERSION api go.env pkg src" },
	{ "lib/ruby", "" },
	{ "lib/rustlib", "" },
};

const char *manager_root(const struct manager *manager)
{
	const char *given = getenv(manager->variable), *data = getenv("XDG_DATA_HOME");
	const char *in_data = text_after(manager->usual_root, ".local/share/");

	if (text_after(given, "/"))
		return path_clean(given);
	return path_clean(in_data && text_after(data, "/") ? path_absolute(data, in_data)
							   : path_absolute(host_home(), manager->usual_root));
}

oci_strings managed_installations(void)
{
	oci_strings found = host_file_lines(path_absolute(host_home(), ".conda/environments.txt"));

	for (const struct manager *manager = managers; manager->program; manager++) {
		oci_strings installations = host_glob(manager_root(manager), manager->installations);

		FOR_EACH (installation, installations)
			LIST_APPEND(found, *installation);
	}
	return found;
}

oci_strings parts_matching(const char *directory, const char *patterns)
{
	oci_strings each = strings_split(patterns, " "), parts = { 0 };

	FOR_EACH (pattern, each) {
		oci_strings matches = host_glob(directory, *pattern);

		FOR_EACH (match, matches)
			LIST_APPEND(parts, *match);
	}
	return parts;
}

oci_strings installation_parts(const char *prefix, bool managed)
{
	const char *patterns = LIBRARIES " bin sbin share";
	bool known = managed;

	if (host_directory_holds_home(path_real(prefix)))
		return (oci_strings){ 0 };
	/* There `share` is the user's data, keyrings among it, and `bin` is anybody's. */
	if (text_ends_with(prefix, "/.local") ||
	    host_files_are_same(prefix, path_absolute(host_home(), ".local")))
		patterns = LIBRARIES;
	FOR_EACH_IN_ARRAY (kind, kinds)
		if (host_glob(prefix, kind->marker).count > 0) {
			patterns = text_format("%s %s", patterns, kind->more_parts);
			known = true;
		}
	return parts_matching(prefix, known ? patterns : "");
}
