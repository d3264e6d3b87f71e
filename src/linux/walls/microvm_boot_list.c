/* What the guest has to repeat of the container: the host's mounts hold, but the guest's kernel judges first.
 */
#include "linux/walls/microvm.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/list.h"
#include "policy/config/sysctl.h"
#include "protocol/vm_boot.h"

#define COPIED_FLAGS (ST_RDONLY | ST_NOEXEC)

static void add_step(struct builder *list, const char *word, const char *first, const char *second)
{
	const char *const strings[] = { word, first ?: "", second ?: "" };

	FOR_EACH_IN_ARRAY (string, strings)
		builder_add(list, *string, strlen(*string) + 1);
}

static bool is_in_dev(const char *path)
{
	return text_equal(path_parent(path), "/dev");
}

/* Through virtiofs, each page of it would be in the guest's memory and in the host's. */
static bool is_plain_shm(const struct policy *policy, const struct shown_mount *mount)
{
	bool is_tmpfs = false;

	FOR_EACH (configured, policy->config.mounts)
		if (text_equal(path_clean(configured->destination), mount->destination))
			is_tmpfs = text_equal(configured->type, "tmpfs");
	return is_tmpfs && text_equal(mount->destination, "/dev/shm") &&
	       (mount->flags & COPIED_FLAGS) == ST_NOEXEC;
}

static const char *shm_options(const struct shown_mount *mount)
{
	struct statvfs host = { 0 };

	fstatvfs(mount->top, &host);
	return text_format("mode=1777,size=%" PRIu64, (uint64_t)host.f_blocks * host.f_frsize);
}

/* A mount in the guest takes the flags of the one above it, and the first has none. */
static unsigned long inherited_flags(shown_mounts mounts, const struct shown_mount *mount)
{
	for (const struct shown_mount *above = mount; above-- > mounts.items;)
		if (!above->kernel_type && path_within(mount->destination, above->destination))
			return above->flags & COPIED_FLAGS;
	return 0;
}

static void add_flags(struct builder *list, shown_mounts mounts)
{
	FOR_EACH (mount, mounts) {
		unsigned long flags = mount->flags & COPIED_FLAGS;

		if (!mount->kernel_type && !S_ISCHR(mount->type) && flags != inherited_flags(mounts, mount))
			add_step(list, VM_FLAGS, mount->destination,
				 text_format("%s%s", flags & ST_RDONLY ? "r" : "",
					     flags & ST_NOEXEC ? "x" : ""));
	}
}

/* Outside /dev, a device is the /dev/null of a mask, which the guest could not open on the shared root. */
static void add_devices(struct builder *list, const struct policy *policy, shown_mounts mounts)
{
	add_step(list, VM_DEV, NULL, NULL);
	FOR_EACH (mount, mounts)
		if (mount->kernel_type && !text_equal(mount->kernel_type, "proc"))
			add_step(list, VM_MOUNT, mount->destination, mount->kernel_type);
		else if (is_plain_shm(policy, mount))
			add_step(list, VM_SHM, shm_options(mount), NULL);
		else if (is_in_dev(mount->destination) && !S_ISCHR(mount->type))
			add_step(list, VM_KEEP_IN_DEV, basename(mount->destination), NULL);
		else if (!is_in_dev(mount->destination) && S_ISCHR(mount->type))
			add_step(list, VM_MASK, mount->destination, NULL);
}

static void add_tunables(struct builder *list, const struct policy *policy)
{
	struct utsname names = { 0 };

	uname(&names);
	add_step(list, VM_WRITE, "proc/sys/kernel/hostname", names.nodename);
	if (policy->config.domainname)
		add_step(list, VM_WRITE, "proc/sys/kernel/domainname", names.domainname);
	FOR_EACH (sysctl, policy->config.linux_.sysctl) {
		const char *path = sysctl_path(sysctl->key);
		bool is_of_only_group = text_equal(path, "net/ipv4/ping_group_range") && !engine_has_id(0);

		add_step(list, VM_WRITE, text_format("proc/sys/%s", path),
			 is_of_only_group ? "0 0" : sysctl->value);
	}
	if (policy->wall_pids)
		add_step(list, VM_WRITE, "cgroup/workload/pids.max",
			 text_format("%" PRIu64, policy->wall_pids));
}

static void add_network(struct builder *list, const struct policy *policy)
{
	oci_ids inbound = policy->monitor.inbound, outbound = policy->vm.loopback_ports;

	if (policy->monitor.allow_hosts.count > 0 || inbound.count > 0)
		add_step(list, VM_NETWORK, NULL, NULL);
	for (size_t i = 0; i < inbound.count; i++)
		add_step(list, VM_INBOUND, text_format("%zu", VM_FIRST_INBOUND_PORT + i),
			 text_format("%u", inbound.items[i]));
	for (size_t i = 0; i < outbound.count; i++)
		if (ids_index(outbound, outbound.items[i]) == i &&
		    ids_index(inbound, outbound.items[i]) == inbound.count)
			add_step(list, VM_OUTBOUND, text_format("%u", outbound.items[i]), NULL);
}

static void add_kernel_paths(struct builder *list, const char *word, oci_strings paths)
{
	FOR_EACH (path, paths)
		if (path_within(path_clean(*path), "/proc") || path_within(path_clean(*path), "/sys") ||
		    is_in_dev(path_clean(*path)))
			add_step(list, word, *path, NULL);
}

struct builder microvm_boot_list(const struct policy *policy, shown_mounts mounts)
{
	struct builder list = { 0 };

	FOR_EACH (module, policy->vm.files.modules)
		add_step(&list, VM_MODULE, strrchr(*module, '/'), NULL);
	add_step(&list, VM_ROOT, NULL, NULL);
	add_flags(&list, mounts);
	add_devices(&list, policy, mounts);
	add_network(&list, policy);
	add_tunables(&list, policy);
	add_step(&list, VM_LATER, NULL, NULL);
	FOR_EACH (mount, mounts)
		if (text_equal(mount->kernel_type, "proc"))
			add_step(&list, VM_MOUNT, mount->destination, "proc");
	add_kernel_paths(&list, VM_READONLY, policy->config.linux_.readonly_paths);
	add_kernel_paths(&list, VM_MASK, policy->config.linux_.masked_paths);
	return list;
}
