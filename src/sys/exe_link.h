/* Changes what /proc/self/exe leads to, without an execve. Each returns 0 or a negative errno. */
#pragma once

#include "base/error.h"

/*
 * Makes that possible for this process and its forks. `self` is the program's file. It needs CAP_SYS_ADMIN
 * and CONFIG_CHECKPOINT_RESTORE. If it returns an error, the process can go on with its old link.
 */
_must_check_ int exe_link_loosen(int self);
_must_check_ int exe_link_set(int program);
