#pragma once

#include <stddef.h>

#define _cleanup_(function) __attribute__((cleanup(function), unused))
#define _must_check_ __attribute__((warn_unused_result))
#define _printf_(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define FOR_EACH_IN_ARRAY(item, array) \
	for (__typeof__(&(array)[0]) item = (array); item < (array) + ARRAY_SIZE(array); item++)

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
