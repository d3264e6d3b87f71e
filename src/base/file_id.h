#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Identifies a file, or a namespace, whichever path led to it. */
struct file_id {
	uint64_t device, inode;
};

static inline bool file_id_equal(struct file_id a, struct file_id b)
{
	return a.device == b.device && a.inode == b.inode;
}
