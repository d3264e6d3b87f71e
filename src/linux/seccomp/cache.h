/* Compiled filters, kept until the next boot. Any trouble with the cache is only a miss. */
#pragma once

#include "linux/seccomp/filter.h"

/* Sets the code and the length of `program`. Misses if the library that compiled it has been replaced. */
bool cache_find(const char *key, struct filter *program);
void cache_store(const char *key, const char *library_path, const struct filter *program);
