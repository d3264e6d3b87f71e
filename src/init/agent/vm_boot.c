/* Carries out the list of protocol/vm_boot.h. */
#include <errno.h>
#include <fcntl.h>
#include <linux/module.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "init/agent/vm.h"
#include "sys/syscalls.h"

#ifndef MODULE_INIT_COMPRESSED_FILE
#define MODULE_INIT_COMPRESSED_FILE 4
#endif

#define PORT_WAIT_US 2000
/* A port is named after the number of its device. */
#define VIRTIO_DEVICES 3

int vm_home = -1;
static const char *next_step, *end_of_list;

const char *vm_read(const char *path)
{
	static char text[16 * KIB];
	int fd = openat(vm_home, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

	if (fd >= 0)
		close(fd);
	text[length < 0 ? 0 : length] = '\0';
	return text;
}

static bool write_file(const char *path, const char *text)
{
	return agent_write_file(vm_home, path, text);
}

static bool load_module(const char *path, const char *unused)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool is_compressed = strcmp(strrchr(path, '.') ?: "", ".ko") != 0;

	(void)unused;
	return fd >= 0 &&
	       syscall(SYS_finit_module, fd, "", is_compressed ? MODULE_INIT_COMPRESSED_FILE : 0) == 0 &&
	       close(fd) == 0;
}

static const struct step {
	const char *word;
	bool (*run)(const char *first, const char *second);
} steps[] = {
	{ VM_MODULE, load_module },
	{ VM_ROOT, vm_mount_root },
	{ VM_FLAGS, vm_set_flags },
	{ VM_DEV, vm_make_dev },
	{ VM_KEEP_IN_DEV, vm_keep_in_dev },
	{ VM_SHM, vm_make_shm },
	{ VM_MOUNT, vm_mount },
	{ VM_MASK, vm_mask },
	{ VM_READONLY, vm_make_readonly },
	{ VM_WRITE, write_file },
	{ VM_NETWORK, vm_network_up },
	{ VM_INBOUND, vm_forward_in },
	{ VM_OUTBOUND, vm_forward_out },
};

static const char *take_string(void)
{
	const char *string = next_step;

	next_step += strlen(string) + 1;
	return string;
}

/* Up to VM_LATER, or to the end. The host shows the console's first line as the reason for a failure. */
static bool run_steps(void)
{
	while (next_step < end_of_list) {
		const char *word = take_string(), *first = take_string(), *second = take_string();

		if (strcmp(word, VM_LATER) == 0)
			break;
		FOR_EACH_IN_ARRAY (step, steps)
			if (strcmp(word, step->word) == 0 && !step->run(first, second)) {
				int code = errno;

				dprintf(STDERR_FILENO, "the guest failed at the step \"%s%s%s\" with %s\n",
					word, *first ? " " : "", first, strerrorname_np(code));
				errno = code;
				return false;
			}
	}
	return true;
}

static bool read_list(void)
{
	int fd = open(VM_BOOT_LIST, O_RDONLY | O_CLOEXEC);
	off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	next_step = size < 0 ? MAP_FAILED : mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);
	end_of_list = next_step + size;
	return next_step != MAP_FAILED && close(fd) == 0;
}

static bool mount_at_home(const char *path, const char *type)
{
	return (mkdir(path, 0700) == 0 || errno == EEXIST) && sys_mount(type, path, type, 0, NULL) == 0;
}

/* The OOM killer must never take the agent, whose end is the machine's. */
static bool make_home(void)
{
	const struct rlimit files = { 64 * KIB, 1024 * KIB };

	vm_home = open("/", O_PATH | O_CLOEXEC);
	return vm_home >= 0 && mount_at_home("/dev", "devtmpfs") && mount_at_home("/proc", "proc") &&
	       mount_at_home("/cgroup", "cgroup2") && mkdir("/cgroup/workload", 0700) == 0 &&
	       write_file("cgroup/cgroup.subtree_control", "+pids") &&
	       write_file("proc/self/oom_score_adj", "-1000") && setrlimit(RLIMIT_NOFILE, &files) == 0 &&
	       vm_loopback_up();
}

/* The port appears, and then is connected, some time after its driver has loaded. The host keeps the
 * deadline. */
static int open_link(void)
{
	struct pollfd link = { .fd = -1 };
	char path[32];

	for (unsigned turn = 0; link.fd < 0 || poll(&link, 1, 0) != 0; turn++) {
		snprintf(path, sizeof(path), "dev/vport%up1", turn % VIRTIO_DEVICES);
		link.fd = link.fd >= 0 ? link.fd : openat(vm_home, path, O_RDWR | O_CLOEXEC);
		if (turn % VIRTIO_DEVICES == VIRTIO_DEVICES - 1)
			usleep(PORT_WAIT_US);
	}
	return link.fd;
}

/* A panic would bury the reason. */
_Noreturn static void give_up(const char *what)
{
	if (what)
		dprintf(STDERR_FILENO, "the guest cannot %s: %s\n", what, strerrorname_np(errno));
	tcdrain(STDERR_FILENO);
	reboot(RB_AUTOBOOT);
	_exit(1);
}

int vm_boot(void)
{
	umask(0);
	if (!make_home() || !read_list())
		give_up("mount devtmpfs, proc and cgroup2 with the pids controller");
	if (!run_steps())
		give_up(NULL);
	if (!vm_start_forwarder())
		give_up("forward its ports");
	return open_link();
}

bool vm_enter_workload(void)
{
	return write_file("cgroup/workload/cgroup.procs", "0") &&
	       write_file("proc/self/oom_score_adj", "0") && (getpid() != 1 || run_steps());
}
