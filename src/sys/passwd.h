/* Looks up users in /etc/passwd. getpwuid is avoided because NSS would load libraries from the image. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libocispec/types.h"
#include "sys/root.h"

struct passwd_entry {
	const char *name, *home;
	uint32_t uid, gid;
};
typedef OCI_LIST(struct passwd_entry) passwd_entries;

bool passwd_find(const char *text, uint32_t uid, struct passwd_entry *entry);

bool passwd_find_on_host(uint32_t uid, struct passwd_entry *entry);
/* Adds none if there is no such file. */
_must_check_ int passwd_list_on_host(passwd_entries *entries, struct error *err);
/* Empty if the tree has no /etc/passwd that can be read. */
passwd_entries passwd_list(const struct root *root);
/* Both texts are NULL if the tree has no /etc/passwd or the uid is not in it. */
_must_check_ int passwd_lookup(const struct root *root, uint32_t uid, struct passwd_entry *entry,
			       struct error *err);
