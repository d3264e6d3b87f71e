/* The command lines of virtiofsd and QEMU. */
#include "linux/walls/microvm.h"

#include <inttypes.h>
#include <time.h>

#include "base/list.h"
#include "protocol/vm_boot.h"
#include "protocol/wall_messages.h"

/* A guest that fails must end QEMU, after one line on its console. */
#define KERNEL_OPTIONS                                                                       \
	"console=ttyS0 quiet edd=off loglevel=1 printk.time=0 panic=-1 oops=panic reboot=t " \
	"cryptomgr.notests"
/* QEMU 7.2 can leave an operand in the flags after cmpxchg16b. That panics the kernel, so it does without. */
#define EMULATED_KERNEL_OPTIONS "tsc=reliable no_timer_check mitigations=off clearcpuid=cx16"
#define CALIBRATION_NS 5000000

static void add_words(oci_strings *args, const char *line)
{
	oci_strings words = strings_split(line, " ");

	FOR_EACH (word, words)
		LIST_APPEND(*args, *word);
}

/*
 * Both the C program and the Rust one take these. Extended attributes stay off, since one can give a file
 * capabilities. The guest must be told of submounts, whose inode numbers would otherwise collide.
 */
oci_strings virtiofsd_command(const struct policy *policy, int listener)
{
	oci_strings args = { 0 };

	LIST_APPEND(args, policy->vm.files.virtiofsd);
	add_words(&args,
		  text_format("--fd=%d --rlimit-nofile=0 -o source=" ENGINE_ROOTFS " -o sandbox=chroot "
			      "-o cache=auto -o announce_submounts",
			      listener));
	return args;
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_RAW, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static uint64_t read_counter(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

/* Reads both at one moment: again, if we were interrupted in between. */
static void read_clocks(uint64_t *ns, uint64_t *ticks)
{
	for (int tries = 0; tries < 100; tries++) {
		*ns = now_ns();
		*ticks = read_counter();
		if (now_ns() - *ns < 2000)
			return;
	}
}

/* An emulated processor has the host's time stamp counter, and is too uneven for the guest to measure its
 * rate. */
static uint64_t counter_khz(void)
{
	uint64_t first_ns, first_ticks, last_ns, last_ticks;

	read_clocks(&first_ns, &first_ticks);
	nanosleep(&(struct timespec){ .tv_nsec = CALIBRATION_NS }, NULL);
	read_clocks(&last_ns, &last_ticks);
	return (last_ticks - first_ticks) * 1000000 / (last_ns - first_ns + 1);
}

static const char *kernel_command_line(const struct vm_policy *vm)
{
	const char *emulated = "";

	if (vm->is_emulated)
		emulated = text_format(EMULATED_KERNEL_OPTIONS " tsc_early_khz=%" PRIu64 " ", counter_khz());
	return text_format("%s" KERNEL_OPTIONS " -- " AGENT_IN_VM, emulated);
}

/* The gateway takes the container's loopback for the workload's. */
static void add_network(const struct monitor_policy *monitor, oci_strings *args)
{
	struct builder network = { 0 };

	if (monitor->allow_hosts.count == 0 && monitor->inbound.count == 0)
		return;
	builder_format(&network,
		       "-device virtio-net-pci,netdev=net,romfile= "
		       "-netdev user,id=net,ipv6=off,net=" VM_NETWORK_RANGE ",host=" VM_HOST_ADDRESS);
	for (size_t i = 0; i < monitor->inbound.count; i++)
		if (ids_index(monitor->inbound, monitor->inbound.items[i]) == i)
			builder_format(&network, ",hostfwd=tcp:127.0.0.1:%u-" VM_GUEST_ADDRESS ":%zu",
				       monitor->inbound.items[i], VM_FIRST_INBOUND_PORT + i);
	add_words(args, builder_text(&network));
}

oci_strings qemu_command(const struct policy *policy, const struct microvm *vm, int virtiofsd, int link)
{
	uint64_t mebibytes = policy->vm.memory / MIB;
	oci_strings args = { 0 };

	LIST_APPEND(args, policy->isolation_engine);
	add_words(&args, "-nodefaults -no-user-config -display none -no-reboot -serial stdio "
			 "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
			 "-machine microvm,pcie=on,rtc=on,memory-backend=memory");
	add_words(&args, policy->vm.is_emulated ? "-accel tcg,tb-size=48 -cpu max" : "-accel kvm -cpu host");
	add_words(&args, text_format("-smp %u -m %" PRIu64
				     " -object memory-backend-memfd,id=memory,share=on,size=%" PRIu64 "M",
				     policy->vm.cpus, mebibytes, mebibytes));
	add_words(&args, text_format("-chardev socket,id=files,fd=%d -device "
				     "vhost-user-fs-pci,chardev=files,tag=" VM_ROOT_TAG,
				     virtiofsd));
	add_words(&args, text_format("-chardev socket,id=link,fd=%d -device virtio-serial-pci,max_ports=2 "
				     "-device virtserialport,chardev=link,nr=1",
				     link));
	add_network(&policy->monitor, &args);
	add_words(&args, text_format("-kernel /proc/self/fd/%d -initrd /proc/self/fd/%d -append", vm->kernel,
				     vm->initramfs));
	LIST_APPEND(args, kernel_command_line(&policy->vm));
	return args;
}
