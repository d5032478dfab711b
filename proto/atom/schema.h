/* XML Schema's simple types, as text and back. A parser returns false for a text that is not of its type. */
#pragma once

#include "base/bytes.h"

/* Durations count .NET's ticks of 100 ns. Its largest stands for "infinite". */
#define TICKS_PER_MS INT64_C(10000)
#define TICKS_INFINITE INT64_MAX

/* 0001-01-01T00:00:00Z, which is .NET's "never" and its earliest time. */
#define SCHEMA_NEVER_MS INT64_C(-62135596800000)

struct schema_text {
    char text[40];
};

bool schema_parse_boolean(struct bytes text, bool *value);
bool schema_parse_integer(struct bytes text, int64_t *value);
bool schema_parse_double(struct bytes text, double *value);
/* A year is 365 days and a month 30, as in .NET. SDKs round "infinite" in their own ways, so 10675199 days and more all
 * read as TICKS_INFINITE. */
bool schema_parse_duration(struct bytes text, int64_t *ticks);
/* One without a zone is in UTC. */
bool schema_parse_time(struct bytes text, int64_t *unix_ms);

/* The shortest text that reads back as the same number. */
struct schema_text schema_format_double(double value);
struct schema_text schema_format_duration(int64_t ticks);
/* A time outside the years 1 to 9999 becomes the nearest inside them. */
struct schema_text schema_format_time(int64_t unix_ms);
