/* The agent as a microVM's /init. Functions that return false have set errno. */
#pragma once

#include "init/agent/agent.h"
#include "protocol/vm_boot.h"

/* vm_boot.c */

/* The initramfs, which keeps the agent's own "proc" and "cgroup" out of the workload's sight; -1 outside a
 * microVM. */
extern int vm_home;

/* Returns the link. If it fails, it says why on the console and ends the machine. */
int vm_boot(void);
/* In each of the agent's processes, before it becomes the user. */
bool vm_enter_workload(void);
/* The text lasts until the next call. It is empty if the file cannot be read. */
const char *vm_read(const char *path);

/* vm_mounts.c: steps of the list. */

bool vm_mount_root(const char *unused, const char *also_unused);
bool vm_set_flags(const char *path, const char *flags);
bool vm_make_dev(const char *unused, const char *also_unused);
bool vm_keep_in_dev(const char *name, const char *unused);
bool vm_make_shm(const char *options, const char *unused);
bool vm_mount(const char *path, const char *type);
bool vm_mask(const char *path, const char *unused);
bool vm_make_readonly(const char *path, const char *unused);

/* vm_network.c: three more, and the process that carries what the last two have asked for. */

bool vm_loopback_up(void);
bool vm_network_up(const char *unused, const char *also_unused);
bool vm_forward_in(const char *port, const char *to);
bool vm_forward_out(const char *port, const char *unused);
bool vm_start_forwarder(void);

/* vm_events.c: what the monitor would have seen for itself, were the workload on its kernel. */

#define MAX_LISTENERS 64

/* On which a process sends its seccomp listener. */
extern int vm_listener_socket;

/* These do nothing outside a microVM. */
void vm_events_begin(void);
/* Fills in at most 1 + MAX_LISTENERS, and returns how many. */
size_t vm_events_watch(struct pollfd *watched);
void vm_events_hear(const struct pollfd *watched, size_t count);
/* Ahead of an exit: the limits that have been met since the last one. */
void vm_events_tell_limits(void);
