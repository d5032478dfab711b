#include "proto/atom/schema.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#define SECOND (1000 * (uint64_t)TICKS_PER_MS)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define INFINITE_FROM (10675199 * DAY)
#define LATEST_MS INT64_C(253402300799999)

static bool take(struct bytes *text, char character)
{
    if (text->size == 0 || text->data[0] != (uint8_t)character)
        return false;
    *text = bytes_after(*text, 1);
    return true;
}

static bool take_digit(struct bytes *text, unsigned *digit)
{
    if (text->size == 0 || text->data[0] < '0' || text->data[0] > '9')
        return false;
    *digit = text->data[0] - (unsigned)'0';
    *text = bytes_after(*text, 1);
    return true;
}

static uint64_t saturating_multiply(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* Returns how many digits there were. The value saturates. */
static size_t take_number(struct bytes *text, uint64_t *value)
{
    size_t count = 0;
    *value = 0;
    for (unsigned digit; take_digit(text, &digit); count++)
        *value = saturating_add(saturating_multiply(*value, 10), digit);
    return count;
}

/* The decimals of a second, if any follow, in ticks. */
static bool take_fraction(struct bytes *text, uint64_t *ticks)
{
    *ticks = 0;
    if (!take(text, '.'))
        return true;
    uint64_t worth = SECOND;
    for (unsigned digit; take_digit(text, &digit); *ticks += digit * worth)
        worth /= 10;
    return worth < SECOND;
}

bool schema_parse_boolean(struct bytes text, bool *value)
{
    *value = bytes_equal_ignoring_case(text, bytes_of_text("true")) || bytes_equal_text(text, "1");
    return *value || bytes_equal_ignoring_case(text, bytes_of_text("false")) || bytes_equal_text(text, "0");
}

bool schema_parse_integer(struct bytes text, int64_t *value)
{
    bool negative = !take(&text, '+') && take(&text, '-');
    uint64_t size;
    if (take_number(&text, &size) == 0 || text.size > 0 || size > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? 0 - size : size);
    return true;
}

bool schema_parse_double(struct bytes text, double *value)
{
    char *copy = bytes_to_text(text), *end;
    *value = strtod(copy, &end);
    bool valid = text.size > 0 && end == copy + text.size && strpbrk(copy, "xX( \t\r\n") == NULL;
    free(copy);
    return valid;
}

/* Adds the parts of one half of a duration. `units` is in the order in which they must come. */
static bool take_parts(struct bytes *text, const char *units, const uint64_t *worths, uint64_t *ticks)
{
    size_t unit = 0;
    for (uint64_t count, fraction; take_number(text, &count) > 0; unit++) {
        if (!take_fraction(text, &fraction))
            return false;
        while (units[unit] != '\0' && !take(text, units[unit]))
            unit++;
        if (units[unit] == '\0' || (fraction > 0 && worths[unit] != SECOND))
            return false;
        *ticks = saturating_add(*ticks, saturating_add(saturating_multiply(count, worths[unit]), fraction));
    }
    return true;
}

bool schema_parse_duration(struct bytes text, int64_t *ticks)
{
    bool negative = take(&text, '-');
    uint64_t size = 0;
    if (!take(&text, 'P') || text.size == 0 ||
        !take_parts(&text, "YMWD", (const uint64_t[]){365 * DAY, 30 * DAY, 7 * DAY, DAY}, &size))
        return false;
    if (take(&text, 'T') &&
        (text.size == 0 || !take_parts(&text, "HMS", (const uint64_t[]){HOUR, MINUTE, SECOND}, &size)))
        return false;
    *ticks = (size >= INFINITE_FROM ? TICKS_INFINITE : (int64_t)size) * (negative ? -1 : 1);
    return text.size == 0;
}

/* `after` is the character that must follow, if any. */
static bool take_field(struct bytes *text, size_t digits, uint64_t maximum, char after, int *field)
{
    uint64_t value;
    if (take_number(text, &value) != digits || value > maximum)
        return false;
    *field = (int)value;
    return after == '\0' || take(text, after);
}

static bool take_zone(struct bytes *text, int64_t *offset_ms)
{
    *offset_ms = 0;
    if (text->size == 0 || take(text, 'Z'))
        return true;
    bool behind = take(text, '-');
    int hours, minutes;
    if ((!behind && !take(text, '+')) || !take_field(text, 2, 23, ':', &hours) ||
        !take_field(text, 2, 59, '\0', &minutes))
        return false;
    *offset_ms = (int64_t)(hours * 60 + minutes) * (behind ? -60000 : 60000);
    return true;
}

bool schema_parse_time(struct bytes text, int64_t *unix_ms)
{
    struct tm parts = {0};
    int year, month;
    uint64_t fraction;
    int64_t offset_ms;
    if (!take_field(&text, 4, 9999, '-', &year) || !take_field(&text, 2, 12, '-', &month) ||
        !take_field(&text, 2, 31, 'T', &parts.tm_mday) || !take_field(&text, 2, 23, ':', &parts.tm_hour) ||
        !take_field(&text, 2, 59, ':', &parts.tm_min) || !take_field(&text, 2, 59, '\0', &parts.tm_sec) ||
        !take_fraction(&text, &fraction) || !take_zone(&text, &offset_ms) || text.size > 0)
        return false;
    parts.tm_year = year - 1900;
    parts.tm_mon = month - 1;
    *unix_ms = timegm(&parts) * 1000 + (int64_t)fraction / TICKS_PER_MS - offset_ms;
    /* timegm moves a day that its month lacks into another. */
    return parts.tm_mon == month - 1 && *unix_ms >= SCHEMA_NEVER_MS && *unix_ms <= LATEST_MS;
}

struct schema_text schema_format_double(double value)
{
    struct schema_text result;
    if (!isfinite(value)) {
        snprintf(result.text, sizeof result.text, "%s", isnan(value) ? "NaN" : value > 0 ? "INF" : "-INF");
        return result;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(result.text, sizeof result.text, "%.*g", digits, value);
        if (strtod(result.text, NULL) == value)
            break;
    }
    return result;
}

static void put_part(struct buffer *out, uint64_t count, char unit)
{
    if (count > 0)
        buffer_put_format(out, "%" PRIu64 "%c", count, unit);
}

static void put_seconds(struct buffer *out, uint64_t ticks)
{
    buffer_put_format(out, "%" PRIu64 ".%07" PRIu64, ticks / SECOND, ticks % SECOND);
    while (out->data[out->size - 1] == '0')
        out->size--;
    out->size -= out->data[out->size - 1] == '.';
    buffer_put_u8(out, 'S');
}

struct schema_text schema_format_duration(int64_t ticks)
{
    uint64_t size = ticks < 0 ? 0 - (uint64_t)ticks : (uint64_t)ticks;
    struct buffer out = {0};
    buffer_put_format(&out, "%sP", ticks < 0 ? "-" : "");
    put_part(&out, size / DAY, 'D');
    if (size % DAY > 0 || size == 0)
        buffer_put_u8(&out, 'T');
    put_part(&out, size % DAY / HOUR, 'H');
    put_part(&out, size % HOUR / MINUTE, 'M');
    if (size % MINUTE > 0 || size == 0)
        put_seconds(&out, size % MINUTE);
    struct schema_text result;
    snprintf(result.text, sizeof result.text, "%.*s", BYTES_FORMAT(buffer_bytes(&out)));
    buffer_free(&out);
    return result;
}

struct schema_text schema_format_time(int64_t unix_ms)
{
    int64_t since_never_ms = MIN(MAX(unix_ms, SCHEMA_NEVER_MS), LATEST_MS) - SCHEMA_NEVER_MS;
    time_t seconds = since_never_ms / 1000 + SCHEMA_NEVER_MS / 1000;
    struct tm parts;
    CHECK(gmtime_r(&seconds, &parts) != NULL);
    char rest[16], fraction[8] = "";
    CHECK(strftime(rest, sizeof rest, "%m-%dT%H:%M:%S", &parts) > 0);
    if (since_never_ms % 1000 != 0)
        snprintf(fraction, sizeof fraction, ".%03d", (int)(since_never_ms % 1000));
    struct schema_text result;
    snprintf(result.text, sizeof result.text, "%04d-%s%sZ", parts.tm_year + 1900, rest, fraction);
    return result;
}
