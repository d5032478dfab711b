#include "base/logfmt.h"

#include <stdio.h>
#include <time.h>

#include <utf8proc.h>

enum { VALUE_BYTES_MAX = 1024, REPLACEMENT_CHARACTER = 0xfffd };

static bool is_plain_word(struct bytes value)
{
    for (size_t i = 0; i < value.size; i++)
        if (value.data[i] <= ' ' || value.data[i] >= 0x7f || strchr("\"\\=", value.data[i]) != NULL)
            return false;
    return true;
}

/* It would move a terminal's cursor, end the line for some readers, or turn the direction of what follows. */
static bool is_disruptive(int32_t character)
{
    return character < ' ' || (character >= 0x7f && character < 0xa0) || (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

static void put_quoted(struct buffer *line, struct bytes value)
{
    buffer_put_u8(line, '"');
    for (size_t width; value.size > 0; value = bytes_after(value, width)) {
        int32_t character;
        utf8proc_ssize_t taken = utf8proc_iterate(value.data, (utf8proc_ssize_t)value.size, &character);
        width = (size_t)MAX(taken, 1);
        if (taken < 0 || is_disruptive(character))
            buffer_put_format(line, "\\u%04x", (unsigned)(taken < 0 ? REPLACEMENT_CHARACTER : character));
        else if (character == '"' || character == '\\')
            buffer_put_format(line, "\\%c", (char)character);
        else
            buffer_put(line, bytes_of(value.data, width));
    }
    buffer_put_u8(line, '"');
}

void logfmt_put(struct buffer *line, const char *name, struct bytes value)
{
    value.size = MIN(value.size, VALUE_BYTES_MAX);
    if (value.size > 0) {
        buffer_put_format(line, "%s%s=", line->size > 0 ? " " : "", name);
        (is_plain_word(value) ? buffer_put : put_quoted)(line, value);
    }
    *buffer_reserve(line, 1) = '\0';
}

void logfmt_print(const char *level, const char *pairs)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    fprintf(stderr, "time=%s.%03ldZ level=%s %s\n", stamp, now.tv_nsec / 1000000, level, pairs);
}
