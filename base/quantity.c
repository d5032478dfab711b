#include "base/quantity.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "base/bytes.h"

static const struct unit {
    const char *name;
    uint64_t ms;
} UNITS[] = {{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}};

static bool take_digits(const char **text, uint64_t *value)
{
    if (**text < '0' || **text > '9')
        return false;
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0;
}

static bool take_unit(const char **text, uint64_t *unit_ms)
{
    struct bytes name = bytes_of(*text, strcspn(*text, "0123456789"));
    *text += name.size;
    for (size_t i = 0; i < ARRAY_LENGTH(UNITS); i++) {
        *unit_ms = UNITS[i].ms;
        if (bytes_equal_text(name, UNITS[i].name))
            return true;
    }
    return false;
}

enum status number_parse(const char *text, uint64_t minimum, uint64_t maximum, uint64_t *value, struct error *error)
{
    const char *rest = text;
    if (take_digits(&rest, value) && *rest == '\0' && *value >= minimum && *value <= maximum)
        return RB_OK;
    return error_set(error, RB_INVALID, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text, minimum,
                     maximum);
}

enum status duration_parse(const char *text, uint64_t *duration_ms, struct error *error)
{
    const char *rest = text;
    *duration_ms = 0;
    do {
        uint64_t count, unit_ms;
        if (!take_digits(&rest, &count) || !take_unit(&rest, &unit_ms))
            return error_set(
                error, RB_INVALID,
                "'%s' is not a duration: write a whole number and its unit, as in 500ms, 30s, 5m, 2h or 7d", text);
        if (count > (UINT64_MAX - *duration_ms) / unit_ms)
            return error_set(error, RB_INVALID, "'%s' is too long a duration", text);
        *duration_ms += count * unit_ms;
    } while (*rest != '\0');
    return RB_OK;
}

struct duration_text duration_format(uint64_t duration_ms)
{
    const struct unit *unit = UNITS;
    while (unit->ms > 1 && (duration_ms < unit->ms || duration_ms % unit->ms != 0))
        unit++;
    struct duration_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 "%s", duration_ms / unit->ms, unit->name);
    return result;
}

struct date_text date_format(uint64_t time_ms)
{
    struct date_text result = {0};
    struct tm date;
    time_t seconds = (time_t)(time_ms / 1000);
    if (gmtime_r(&seconds, &date) != NULL)
        strftime(result.text, sizeof result.text, "%F %R UTC", &date);
    return result;
}
