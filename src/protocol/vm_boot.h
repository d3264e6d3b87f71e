/*
 * What the agent does to set a microVM up. The runtime puts a list in the initramfs, in which each step is
 * three strings that end in a NUL: one of these words, and two operands. Both are of one build.
 */
#pragma once

#define VM_BOOT_LIST "/boot.list"
#define VM_ROOT_TAG "root" /* virtiofs's name for the container's root */

#define VM_MODULE "module"     /* PATH NAME: in the initramfs */
#define VM_ROOT "root"         /* mounts it, and moves there; the paths of all later steps are in it */
#define VM_FLAGS "flags"       /* PATH FLAGS: a mount with "r" for read-only and "x" for noexec */
#define VM_DEV "dev"           /* makes /dev */
#define VM_KEEP_IN_DEV "keep"  /* NAME: what the container has mounted there */
#define VM_SHM "shm"           /* OPTIONS: /dev/shm, in the guest's own memory */
#define VM_MOUNT "mount"       /* PATH TYPE: a filesystem of the kernel's */
#define VM_MASK "mask"         /* PATH, if it exists */
#define VM_READONLY "readonly" /* PATH, if it exists */
#define VM_WRITE "write"       /* PATH TEXT: in the agent's own /proc and cgroups */
#define VM_NETWORK "network"   /* sets the network card up */
#define VM_INBOUND "inbound"   /* PORT TO: from that port of the card to that of the loopback */
#define VM_OUTBOUND "outbound" /* PORT: from the loopback to the same port of the container's */
/* The rest is done by the workload's first process, whose pid namespace its /proc is to show. */
#define VM_LATER "later"

/* QEMU's user-mode network. It is beside the gateway's addresses, in a range that is set aside for tests. */
#define VM_NETWORK_RANGE "198.19.2.0/24"
#define VM_NETWORK_MASK "255.255.255.0"
#define VM_HOST_ADDRESS "198.19.2.2" /* stands for the container's loopback */
#define VM_GUEST_ADDRESS "198.19.2.15"
/* Above the ports that the guest's kernel hands out. */
#define VM_FIRST_INBOUND_PORT 64001
