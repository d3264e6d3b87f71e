/* A function that can fail returns a negative errno and explains itself in a `struct error`. */
#pragma once

#include <errno.h>

#include "base/macro.h"

/* What callers branch on. The message is only for people and for engines. */
enum error_type {
	ERROR_FAILURE,
	ERROR_REFUSAL, /* the profile does not allow the request */
	ERROR_EXEC,    /* the workload's program is missing, or cannot be run */
};

struct error {
	enum error_type type;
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

/* Gives a type to the error that `failure` sets, which is a call that has failed or one of the above. */
#define fail_as(err, error_type, failure) ((void)!(failure), (err)->type = (error_type), error_result(err))

/* In lower case, as engines expect from Go. */
const char *errno_text(int code);
