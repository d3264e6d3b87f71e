/* What runsc is told to run: our agent. The workload's command reaches that over the link. */
#include "linux/walls/runsc.h"

#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>

#include "base/document.h"
#include "base/list.h"
#include "base/text.h"
#include "protocol/wall_messages.h"
#include "sys/file.h"

/*
 * The agent makes a pid namespace, and becomes each process's user. With the host's network, gVisor's kernel
 * keeps these capabilities for itself too, in the user namespace of runsc.
 */
#define AGENT_CAPABILITIES "CAP_KILL CAP_SETGID CAP_SETPCAP CAP_SETUID CAP_SYS_ADMIN CAP_SYS_RESOURCE"

/* gVisor lets some limits be set only here. */
static struct oci_process agent_process(const struct runsc *runsc)
{
	oci_strings kept = strings_split(AGENT_CAPABILITIES, " ");

	FOR_EACH (name, runsc->capabilities)
		LIST_APPEND(kept, *name);
	return (struct oci_process){
		.set = true,
		.user.set = true,
		.args = strings_split(RUNSC_INIT " " AGENT_IN_GVISOR, " "),
		.env = strings_split("HOME=/", " "), /* or runsc would look for it in the image */
		.cwd = "/",
		.capabilities = { .set = true, .bounding = kept, .effective = kept, .permitted = kept },
		.rlimits = runsc->process->rlimits,
	};
}

/*
 * Unless the config names /tmp, gVisor covers an empty one with a tmpfs that nothing caps and that the engine
 * cannot see. It skips a mount whose type it does not know.
 */
static const struct oci_mount leave_tmp = { .destination = "/tmp", .type = "unchanged", .source = "tmp" };

static int write_config(const struct runsc *runsc, runsc_mounts mounts, struct error *err)
{
	char hostname[HOST_NAME_MAX + 1] = "";
	struct statvfs root;

	if (gethostname(hostname, sizeof(hostname)) < 0 || statvfs(ENGINE_ROOTFS, &root) < 0)
		return fail_errno(err, "cannot examine the container");
	LIST_APPEND(mounts, leave_tmp);

	/* runsc would remount it without noexec, which is locked. The host's kernel keeps it read-only. */
	bool readonly = (root.f_flag & ST_RDONLY) && !(root.f_flag & ST_NOEXEC);
	struct oci_config config = {
		.oci_version = "1.0.2",
		.process = agent_process(runsc),
		.root = { .set = true, .path = ENGINE_ROOTFS, .readonly = readonly },
		.hostname = hostname,
		.mounts = { .items = mounts.items, .count = mounts.count },
		.linux_.set = true,
	};
	const char *text = document_print(document_encode(&oci_config_schema, &config), 0);
	int result = file_replace(AT_FDCWD, RUNSC_BUNDLE "/config.json", text, strlen(text), 0600);

	return result < 0 ? fail_code(err, result, "cannot write its config") : 0;
}

int runsc_prepare(const struct runsc *runsc, const struct process *process, oci_strings *args,
		  struct error *err)
{
	runsc_mounts mounts = { 0 };

	TRY(runsc_enter_root(runsc, &mounts, err));
	TRY(write_config(runsc, mounts, err));
	TRY(engine_users_enter(process, err));
	/*
	 * Without directfs, gVisor's kernel opens no file of the host's itself. It runs as nobody, unless
	 * that user is not mapped. The engine may change the root, as `docker cp` does, so nothing of it is
	 * taken for unchanged.
	 */
	*args = strings_split(
		text_format("runsc --root=" RUNSC_BUNDLE
			    "/state --ignore-cgroups --overlay2=none --directfs=false "
			    "--file-access=shared --host-uds=%s --network=%s --rootless=%s "
			    "run --bundle=" RUNSC_BUNDLE " --pass-fd=%d:%d workload",
			    runsc->host_sockets ? "open" : "none", runsc->host_network ? "host" : "none",
			    engine_has_id(ENGINE_NOBODY) ? "false" : "true", runsc->link, HELPER_CHANNEL),
		" ");
	return 0;
}
