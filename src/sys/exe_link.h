/* Changes what /proc/self/exe leads to, without an execve. Each returns 0 or a negative errno. */
#pragma once

#include "base/error.h"

/*
 * Makes that possible for this process and its forks. `self` is the program's file. It needs CAP_SYS_ADMIN
 * and CONFIG_CHECKPOINT_RESTORE, and a failure does no harm.
 */
_must_check_ int exe_link_loosen(int self);
_must_check_ int exe_link_set(int program);
