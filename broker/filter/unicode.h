/* Characters of UTF-8 text. Senders' text is not validated, so all of this takes any bytes. */
#pragma once

#include "broker/filter/arena.h"

/* Of the first character: its first byte and the continuation bytes after it. 0 for empty text. */
static inline size_t unicode_width(struct bytes text)
{
    size_t width = MIN(text.size, 1);
    while (width < text.size && width < 4 && (text.data[width] & 0xc0) == 0x80)
        width++;
    return width;
}

size_t unicode_length(struct bytes text);
/* The first character, or a negative number if there is no valid one. */
int32_t unicode_first(struct bytes text);
bool unicode_is_valid(struct bytes text);
bool unicode_is_letter(int32_t character);
bool unicode_is_digit(int32_t character);
/* Names that differ only in case fold to the same bytes. */
struct bytes unicode_fold(struct arena *arena, struct bytes name);
