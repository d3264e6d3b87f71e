/* What a microVM needs of the host beside QEMU: virtiofsd, a kernel and its modules, and KVM. */
#include "host/wall_engines.h"

#include <glob.h>
#include <sched.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/list.h"
#include "base/text.h"
#include "sys/file.h"

#define KERNEL_REMEDY "install the package linux-image-cloud-amd64, or give a kernel's path as \"vm-kernel\""
/* The x86 boot protocol's header: its magic, and where the version's text is, counted from 0x200. */
#define HEADER_MAGIC 0x202
#define HEADER_VERSION 0x20e
#define HEADER_BASE 0x200

/* In the order in which they load. Those that are not required are parts that only some versions split off.
 */
static const struct {
	const char *name;
	bool is_required, is_for_network;
} wanted_modules[] = {
	{ "virtio" },
	{ "virtio_ring" },
	{ "virtio_pci_modern_dev" },
	{ "virtio_pci_legacy_dev" },
	{ "virtio_pci", true },
	{ "virtio_console", true },
	{ "fuse" },
	{ "virtiofs", true },
	{ "dimlib", false, true },
	{ "failover", false, true },
	{ "net_failover", false, true },
	{ "virtio_net", true, true },
};

/* /usr/local of /usr/local/bin/qemu. */
static const char *prefix_of(const char *program)
{
	return path_parent(path_parent(program));
}

static int find_virtiofsd(const char *qemu, const char **path, struct error *err)
{
	static const char *const places[] = { "libexec", "lib", "bin", "lib/qemu" };
	const char *prefixes[] = { prefix_of(qemu), "/usr/local", "/usr" };

	FOR_EACH_IN_ARRAY (prefix, prefixes)
		FOR_EACH_IN_ARRAY (place, places) {
			const char *candidate = text_format("%s/%s/virtiofsd", *prefix, *place);

			if (access(candidate, X_OK) < 0)
				continue;
			*path = path_real(candidate);
			return *path ? engine_file_check(candidate, err)
				     : fail_errno(err, "cannot examine %s", candidate);
		}
	return fail(err, ENOPKG, "the isolation \"microvm\" needs virtiofsd; install the package virtiofsd");
}

static const char *newest_kernel(void)
{
	const char *newest = NULL;
	glob_t found;

	if (glob("/boot/vmlinuz-*", 0, NULL, &found) != 0)
		return NULL;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (!newest || strverscmp(found.gl_pathv[i], newest) > 0)
			newest = text_copy(found.gl_pathv[i]);
	globfree(&found);
	return newest;
}

static int read_version(const char *kernel, const char **version, struct error *err)
{
	_cleanup_close_ int fd = open(kernel, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char magic[4], text[128] = "";
	uint16_t offset;

	if (fd < 0)
		return fail(err, ENOEXEC,
			    "uid %u cannot read the kernel %s; give a copy's path as \"vm-kernel\"",
			    geteuid(), kernel);
	if (pread(fd, magic, sizeof(magic), HEADER_MAGIC) != sizeof(magic) ||
	    memcmp(magic, "HdrS", sizeof(magic)) != 0 ||
	    pread(fd, &offset, sizeof(offset), HEADER_VERSION) != sizeof(offset) ||
	    pread(fd, text, sizeof(text) - 1, HEADER_BASE + offset) <= 0 || strcspn(text, " /") == 0)
		return fail(err, ENOEXEC, "%s is not a Linux kernel for x86-64; " KERNEL_REMEDY, kernel);
	*version = text_copy_part(text, strcspn(text, " /"));
	return 0;
}

/* The line of modules.order or modules.builtin that names it, or NULL. A package has these even before
 * depmod. */
static const char *find_listed(const char *list, const char *name)
{
	const char *end = strstr(list, text_format("/%s.ko\n", name)), *start = end;

	while (start && start > list && start[-1] != '\n')
		start--;
	return start ? text_copy_part(start, strcspn(start, "\n")) : NULL;
}

static int add_module(const char *directory, const char *listed, oci_strings *modules, struct error *err)
{
	static const char *const suffixes[] = { "", ".xz", ".zst", ".gz" };

	FOR_EACH_IN_ARRAY (suffix, suffixes) {
		const char *path = text_format("%s/%s%s", directory, listed, *suffix);

		if (access(path, R_OK) < 0)
			continue;
		LIST_APPEND(*modules, path);
		return engine_file_check(path, err);
	}
	return fail(err, ENOPKG, "%s lacks the module %s; install the kernel's modules", directory, listed);
}

static int find_modules(const char *kernel, bool with_network, oci_strings *modules, struct error *err)
{
	const char *version = NULL, *top = prefix_of(kernel);
	char *builtin, *loadable;

	TRY(read_version(kernel, &version, err));

	/* A package that was only unpacked lacks the link from lib to usr/lib. */
	const char *first = path_clean(text_format("%s/lib/modules/%s", top, version));
	const char *directory =
		path_real(first) ?: path_clean(text_format("%s/usr/lib/modules/%s", top, version));

	if (file_read(AT_FDCWD, text_format("%s/modules.builtin", directory), MIB, &builtin, NULL) < 0 ||
	    file_read(AT_FDCWD, text_format("%s/modules.order", directory), 4 * MIB, &loadable, NULL) < 0)
		return fail(err, ENOEXEC, "the kernel %s has no modules in %s; " KERNEL_REMEDY, kernel,
			    first);
	FOR_EACH_IN_ARRAY (wanted, wanted_modules) {
		const char *listed = find_listed(loadable, wanted->name);

		if ((wanted->is_for_network && !with_network) || find_listed(builtin, wanted->name))
			continue;
		if (listed)
			TRY(add_module(directory, listed, modules, err));
		else if (wanted->is_required)
			return fail(err, ENOEXEC, "the kernel %s lacks %s; " KERNEL_REMEDY, kernel,
				    wanted->name);
	}
	return 0;
}

static int check_kvm(struct error *err)
{
	_cleanup_close_ int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);

	if (kvm >= 0)
		return 0;
	if (errno == EACCES)
		return fail(err, EPERM, "uid %u may not open /dev/kvm; add that user to the group kvm",
			    geteuid());
	return fail(
		err, ENOPKG,
		"the isolation \"microvm\" needs /dev/kvm, which this host lacks; turn on virtualisation, or "
		"choose the isolation \"gvisor\"");
}

/* QEMU loads libraries, modules and firmware from beside itself. The rest of ~/.local/share is private. */
static void add_directories(const char *program, oci_strings *directories)
{
	static const char *const parts[] = {
		"bin", "lib", "lib64", "libexec", "share/qemu", "share/seabios"
	};

	FOR_EACH_IN_ARRAY (part, parts) {
		const char *path = path_clean(text_format("%s/%s", prefix_of(program), *part));

		if (!path_within(program, "/usr") && !strings_contain(*directories, path) &&
		    access(path, F_OK) == 0)
			LIST_APPEND(*directories, path);
	}
	if (!path_within(program, "/usr"))
		LIST_APPEND(*directories, program);
}

int vm_files_find(const struct settings *settings, const char *qemu, struct vm_files *files,
		  struct error *err)
{
	static const char *const system[] = { "/usr", "/lib", "/lib64", "/etc/ld.so.cache" };
	const char *kernel = settings->vm_kernel ?: newest_kernel();
	bool with_network = settings_reachable_hosts(settings).count > 0 || settings->inbound.count > 0;
	struct utsname host;
	cpu_set_t cpus;

	if (uname(&host) < 0 || !text_equal(host.machine, "x86_64"))
		return fail(err, ENOPKG,
			    "the isolation \"microvm\" runs only on x86-64; choose the isolation \"gvisor\"");
	if (settings->vm_accel == VM_ACCEL_KVM)
		TRY(check_kvm(err));
	TRY(find_virtiofsd(qemu, &files->virtiofsd, err));
	if (!kernel)
		return fail(err, ENOPKG,
			    "the isolation \"microvm\" needs a kernel, and /boot has none; " KERNEL_REMEDY);
	files->kernel = path_real(kernel);
	if (!files->kernel)
		return fail(err, ENOEXEC, "uid %u finds no kernel at %s; " KERNEL_REMEDY, geteuid(), kernel);
	TRY(engine_file_check(kernel, err));
	TRY(find_modules(files->kernel, with_network, &files->modules, err));
	FOR_EACH_IN_ARRAY (path, system)
		if (access(*path, F_OK) == 0)
			LIST_APPEND(files->host_paths, *path);
	add_directories(qemu, &files->host_paths);
	add_directories(files->virtiofsd, &files->host_paths);
	files->host_cpus = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? (uint32_t)CPU_COUNT(&cpus) : 1;
	return 0;
}
