/* A function that can fail returns a negative errno and explains itself in a `struct error`. */
#pragma once

#include <errno.h>

#include "base/macro.h"

/* The code of a refusal, as opposed to a failure. No call of ours returns it. */
#define EREFUSED EKEYREJECTED

struct error {
	int code;
	char message[1024]; /* one line */
};

#define TRY(call)                          \
	do {                               \
		int try_result = (call);   \
		if (try_result < 0)        \
			return try_result; \
	} while (0)

void error_set(struct error *err, int code, const char *format, ...) _printf_(3, 4);
void error_set_with_reason(struct error *err, int code, const char *format, ...) _printf_(3, 4);
void error_add_prefix(struct error *err, const char *format, ...) _printf_(2, 3);

/* Macros, so that the analyser sees at any depth of calls that the result is negative. */
#define negative_code(code)                   \
	({                                    \
		int negated = -(code);        \
		negated < 0 ? negated : -EIO; \
	})
#define error_result(err) negative_code((err)->code)
#define negative_errno() negative_code(errno)

/* The message as given. */
#define fail(err, code, ...) (error_set((err), (code), __VA_ARGS__), error_result(err))
/* The message, then ": " and the text of `code`, which may have either sign. */
#define fail_code(err, code, ...) (error_set_with_reason((err), (code), __VA_ARGS__), error_result(err))
#define fail_errno(err, ...) fail_code((err), errno, __VA_ARGS__)
/* Puts "context: " before the error that `err` already holds. */
#define fail_within(err, ...) (error_add_prefix((err), __VA_ARGS__), error_result(err))

/* In lower case, as engines expect from Go. */
const char *errno_text(int code);
