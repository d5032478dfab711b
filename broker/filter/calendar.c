#include "broker/filter/calendar.h"

#include "broker/filter/scan.h"

static int64_t days_before_year(int64_t year)
{
    return (year - 1) * 365 + (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
}

static int64_t days_in_month(int64_t year, int64_t month)
{
    static const uint8_t days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month - 1] + (month == 2 && days_before_year(year + 1) - days_before_year(year) == 366);
}

static bool scan_field(struct bytes *text, int64_t min, int64_t max, int64_t *field)
{
    struct bytes digits = scan_digits(text);
    *field = (int64_t)scan_number(digits, UINT32_MAX);
    return digits.size > 0 && *field >= min && *field <= max;
}

/* hh:mm[:ss[.fffffff]] */
static bool scan_clock(struct bytes *text, int64_t *ticks)
{
    int64_t hours, minutes, seconds = 0;
    if (!scan_field(text, 0, 23, &hours) || !scan_one_of(text, ":") || !scan_field(text, 0, 59, &minutes))
        return false;
    bool has_seconds = scan_one_of(text, ":");
    if (has_seconds && !scan_field(text, 0, 59, &seconds))
        return false;
    *ticks = ((hours * 60 + minutes) * 60 + seconds) * TICKS_PER_SECOND;
    if (!has_seconds || !scan_one_of(text, "."))
        return true;
    struct bytes fraction = scan_digits(text);
    int64_t unit = TICKS_PER_SECOND;
    for (size_t i = 0; i < fraction.size; i++) {
        unit /= 10;
        *ticks += (fraction.data[i] & 0xf) * unit;
    }
    return fraction.size > 0;
}

bool calendar_parse_time(struct bytes text, wide_int *ticks)
{
    int64_t year, month, day, clock = 0, offset = 0;
    if (text.size < 5 || text.data[4] != '-' || !scan_field(&text, 1, 9999, &year) || !scan_one_of(&text, "-") ||
        !scan_field(&text, 1, 12, &month) || !scan_one_of(&text, "-") ||
        !scan_field(&text, 1, days_in_month(year, month), &day))
        return false;
    if (scan_one_of(&text, "Tt ") && !scan_clock(&text, &clock))
        return false;
    uint8_t zone = scan_one_of(&text, "Zz+-");
    if ((zone == '+' || zone == '-') && !scan_clock(&text, &offset))
        return false;
    int64_t days = days_before_year(year) + day - 1;
    while (--month > 0)
        days += days_in_month(year, month);
    *ticks = days * TICKS_PER_DAY + clock + (zone == '-' ? offset : -offset);
    return text.size == 0 && value_type_holds(VALUE_DATE_TIME, *ticks);
}

bool calendar_parse_duration(struct bytes text, wide_int *ticks)
{
    int sign = scan_one_of(&text, "-") ? -1 : 1;
    struct bytes rest = text;
    int64_t days, clock = 0;
    if (!scan_field(&rest, 0, INT32_MAX, &days))
        return false;
    if (rest.size > 0) {
        if (!scan_one_of(&rest, ".")) {
            rest = text;
            days = 0;
        }
        if (!scan_clock(&rest, &clock))
            return false;
    }
    *ticks = sign * ((wide_int)days * TICKS_PER_DAY + clock);
    return rest.size == 0 && value_type_holds(VALUE_TIME_SPAN, *ticks);
}

static void put_clock(struct buffer *out, int64_t ticks)
{
    int seconds = (int)(ticks / TICKS_PER_SECOND);
    buffer_put_format(out, "%02d:%02d:%02d", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

void calendar_put_time(struct buffer *out, int64_t ticks)
{
    int64_t days = ticks / TICKS_PER_DAY, year = days / 366 + 1, month = 1;
    while (days_before_year(year + 1) <= days)
        year++;
    for (days -= days_before_year(year); month < 12 && days >= days_in_month(year, month); month++)
        days -= days_in_month(year, month);
    buffer_put_format(out, "%02d/%02d/%04d ", (int)month, (int)days + 1, (int)year);
    put_clock(out, ticks % TICKS_PER_DAY);
}

void calendar_put_duration(struct buffer *out, int64_t ticks)
{
    int64_t days = imaxabs(ticks / TICKS_PER_DAY), clock = imaxabs(ticks % TICKS_PER_DAY);
    if (ticks < 0)
        buffer_put_u8(out, '-');
    if (days > 0)
        buffer_put_format(out, "%" PRId64 ".", days);
    put_clock(out, clock);
    if (clock % TICKS_PER_SECOND != 0)
        buffer_put_format(out, ".%07" PRId64, clock % TICKS_PER_SECOND);
}
