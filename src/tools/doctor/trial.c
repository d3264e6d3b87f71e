/* A real container, run as an engine would run it. The host's own programs stand in for an image. */
#include <ftw.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"
#include "tools/doctor/doctor.h"

#define FINISHED "finished"

struct trial {
	const struct examination *examination;
	const char *directory, *id;
	struct oci_config config;
	struct builder script;
	oci_strings claims;
};

/* The script prints the claims that turn out false. */
static void claim(struct trial *trial, const char *text, const char *test)
{
	builder_format(&trial->script, "{ %s; } >/dev/null 2>&1 || echo '%s'\n", test, text);
	LIST_APPEND(trial->claims, text);
}

static void write_script(struct trial *trial)
{
	const struct profile *profile = &trial->examination->profile;
	const struct settings *settings = &profile->settings;
	const char *host_network = "";

	if (profile->hardened) {
		claim(trial, "no new privileges", "grep '^NoNewPrivs:.1' /proc/self/status");
		if (!strings_contain(settings->capabilities, "CAP_CHOWN"))
			claim(trial, "no capabilities", "grep '^CapBnd:.0*$' /proc/self/status");
		if (settings->seccomp != SYSCALLS_ENGINE)
			claim(trial, "a syscall filter", "grep '^Seccomp:.2' /proc/self/status");
		if (settings->network == NETWORK_NONE &&
		    link_read(AT_FDCWD, "/proc/self/ns/net", &host_network) == 0)
			claim(trial, "a private network",
			      text_format("own=$(readlink /proc/self/ns/net) && [ \"$own\" != '%s' ]",
					  host_network));
		if (settings->rootfs == ROOTFS_READONLY) {
			claim(trial, "a read-only root", "grep '^[^ ]* / [^ ]* ro[, ]' /proc/self/mounts");
			claim(trial, "a writable /tmp and HOME", "echo >/tmp/file && echo >\"$HOME/file\"");
		}
		if (settings->pids != NO_LIMIT)
			claim(trial, "a pids limit",
			      text_format("grep -sx %" PRIu64 " /sys/fs/cgroup/pids.max || grep -sx %" PRIu64
					  " /sys/fs/cgroup/pids/pids.max || "
					  "grep '^Max processes *%" PRIu64 " ' /proc/self/limits",
					  settings->pids, settings->pids, settings->pids));
	}
	claim(trial, "a pid namespace", "[ $$ = 1 ]");
	builder_format(&trial->script, "echo " FINISHED "\n");
}

static void add_mount(struct trial *trial, const char *destination, const char *type, const char *options)
{
	LIST_APPEND(trial->config.mounts,
		    (struct oci_mount){ .destination = destination,
					.type = type,
					.source = text_equal(type, "bind") ? destination : type,
					.options = strings_split(options, ",") });
}

static int make_root(struct trial *trial, struct error *err)
{
	static const char *const system_directories[] = { "/bin", "/lib", "/lib64", "/nix", "/usr" };
	const char *rootfs = text_format("%s/rootfs", trial->directory), *target;

	if (mkdir(rootfs, 0755) < 0 || chmod(rootfs, 0755) < 0 ||
	    mkdir(text_format("%s/root", rootfs), 0700) < 0)
		return fail_errno(err, "cannot make %s", rootfs);
	FOR_EACH_IN_ARRAY (path, system_directories) {
		int result = link_read(AT_FDCWD, *path, &target);

		if (result == 0 && symlink(target, text_format("%s%s", rootfs, *path)) < 0)
			return fail_errno(err, "cannot make %s%s", rootfs, *path);
		if (result == -EINVAL)
			add_mount(trial, *path, "bind", "rbind,rro");
	}
	return 0;
}

/* With one id to map, an ordinary user becomes whoever the profile wants. */
static void add_user_namespace(struct trial *trial)
{
	struct oci_linux *linux_ = &trial->config.linux_;
	struct oci_user user = profile_final_user(&trial->examination->profile, &trial->config.process.user);

	LIST_APPEND(linux_->namespaces, (struct oci_namespace){ .type = "user" });
	LIST_APPEND(linux_->uid_mappings,
		    (struct oci_id_mapping){ .container_id = user.uid, .host_id = geteuid(), .size = 1 });
	LIST_APPEND(linux_->gid_mappings,
		    (struct oci_id_mapping){ .container_id = user.gid, .host_id = getegid(), .size = 1 });
}

/* It asks for the host's network, a writable root and a capability, which the profile has to take away. */
static int make_bundle(struct trial *trial, struct error *err)
{
	struct oci_config *config = &trial->config;
	oci_strings capabilities = strings_split("CAP_CHOWN", ","),
		    namespaces = STRINGS("mount", "pid", "ipc", "cgroup");

	write_script(trial);
	*config = (struct oci_config){ .oci_version = OCI_VERSION,
				       .root = { .set = true, .path = "rootfs" },
				       .linux_.set = true };
	config->process = (struct oci_process){
		.set = true,
		.user.set = true,
		.cwd = "/",
		.args = strings_split("/bin/sh -c", " "),
		.env = strings_split("HOME=/root PATH=/usr/bin:/bin", " "),
		.capabilities = { .set = true,
				  .bounding = capabilities,
				  .effective = capabilities,
				  .permitted = capabilities },
	};
	LIST_APPEND(config->process.args, builder_text(&trial->script));
	FOR_EACH (type, namespaces)
		LIST_APPEND(config->linux_.namespaces, (struct oci_namespace){ .type = *type });
	/* On the host's network, "inbound" would open the host's own ports, and `any` is refused. */
	if (trial->examination->profile.settings.inbound.count > 0)
		LIST_APPEND(config->linux_.namespaces, (struct oci_namespace){ .type = "network" });
	if (geteuid() != 0)
		add_user_namespace(trial);
	add_mount(trial, "/proc", "proc", "nosuid,noexec,nodev");
	add_mount(trial, "/dev", "tmpfs", "nosuid,mode=755,size=1m");
	add_mount(trial, "/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666");
	add_mount(trial, "/sys/fs/cgroup", "cgroup", "nosuid,noexec,nodev,ro");
	TRY(make_root(trial, err));

	const char *text = document_print(document_encode(&oci_config_schema, config), 0);
	int result = file_replace(AT_FDCWD, text_format("%s/config.json", trial->directory), text,
				  strlen(text), 0600);

	return result < 0 ? fail_code(err, result, "cannot write to %s", trial->directory) : 0;
}

static int call_for_trial(const struct trial *trial, oci_strings words, char **output, struct error *err)
{
	return call_runtime(trial->examination, text_format("%s/state", trial->directory),
			    trial->examination->profile_choice, words, output, err);
}

static int run_trial(struct trial *trial, struct error *err)
{
	char *output = NULL, *ignored;
	struct error later;

	TRY(make_bundle(trial, err));

	int status = call_for_trial(
		trial, (oci_strings)STRINGS("run", "--bundle", trial->directory, trial->id), &output, err);

	if (status != 0)
		call_for_trial(trial, (oci_strings)STRINGS("delete", "--force", trial->id), &ignored, &later);
	TRY(status);

	oci_strings lines = strings_split(output, "\n");

	if (status != 0 || lines.count == 0 || !text_equal(lines.items[lines.count - 1], FINISHED))
		return fail(err, EIO, "the container did not run: %s",
			    lines.count ? strings_join(lines, "; ") : text_format("exit status %d", status));
	lines.count--;
	return lines.count == 0
		       ? 0
		       : fail(err, EPERM, "the container ran, but lacked: %s", strings_join(lines, ", "));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
	(void)status, (void)type, (void)position;
	remove(path);
	return 0;
}

void examine_by_trial(struct examination *examination)
{
	const char *base = temporary_directory();
	char *directory = text_format("%s/agentbox-doctor-XXXXXX", base);
	struct trial trial = { .examination = examination,
			       .directory = directory,
			       .id = text_format("doctor-%d", getpid()) };
	sigset_t interruptions, before;
	struct error err;

	/* An interruption waits until the container and its directory are gone. */
	sigemptyset(&interruptions);
	sigaddset(&interruptions, SIGHUP);
	sigaddset(&interruptions, SIGINT);
	sigaddset(&interruptions, SIGTERM);
	sigprocmask(SIG_BLOCK, &interruptions, &before);
	if (!mkdtemp(directory)) {
		finding_add(examination, "trial", VERDICT_FAILURE,
			    text_format("cannot make a directory in %s: %s", base, errno_text(errno)),
			    "set TMPDIR to a writable directory");
	} else {
		if (run_trial(&trial, &err) < 0)
			finding_add(examination, "trial", VERDICT_FAILURE, err.message,
				    remedy_for_trial(err.message));
		else
			finding_add(examination, "trial", VERDICT_OK,
				    text_format("a container ran with %s", strings_join(trial.claims, ", ")),
				    NULL);
		nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
}
