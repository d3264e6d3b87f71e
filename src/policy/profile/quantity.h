/* Sizes, counts and durations, as Docker, Kubernetes and systemd spell them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macro.h"

_must_check_ bool parse_size(const char *text, uint64_t *bytes); /* every unit is binary */
_must_check_ bool parse_count(const char *text, uint64_t *count);
_must_check_ bool parse_duration(const char *text, uint64_t *milliseconds);
_must_check_ bool parse_fraction(const char *text, uint64_t *thousandths);

/* These print the exact value, so that parsing the text gives the number back. */
const char *size_text(uint64_t bytes);
const char *duration_text(uint64_t milliseconds);
const char *fraction_text(uint64_t thousandths);
