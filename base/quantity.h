/* Numbers and durations as people type them. RB_INVALID quotes the text and says what is expected. */
#pragma once

#include "base/error.h"

/* Decimal digits alone: no sign, separator or other base. */
enum status number_parse(const char *text, uint64_t minimum, uint64_t maximum, uint64_t *value, struct error *error);
/* "500ms", "30s", "5m", "1h30m", "7d". A bare number could mean any unit, so it is refused. */
enum status duration_parse(const char *text, uint64_t *duration_ms, struct error *error);

struct duration_text {
    char text[24];
};

struct date_text {
    char text[32];
};

/* In the largest unit that keeps it whole. */
struct duration_text duration_format(uint64_t duration_ms);

/* Of a Unix time: "2031-01-31 23:59 UTC". */
struct date_text date_format(uint64_t time_ms);
