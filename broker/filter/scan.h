/* Small steps for taking text apart, the same in every locale. */
#pragma once

#include "base/bytes.h"

/* Takes the next byte if it is one of `choices`, and returns it. Otherwise returns 0. */
static inline uint8_t scan_one_of(struct bytes *text, const char *choices)
{
    uint8_t next = text->size > 0 ? text->data[0] : 0;
    if (next == 0 || strchr(choices, next) == NULL)
        return 0;
    *text = bytes_after(*text, 1);
    return next;
}

static inline struct bytes scan_digits(struct bytes *text)
{
    struct bytes digits = bytes_of(text->data, 0);
    while (scan_one_of(text, "0123456789"))
        digits.size++;
    return digits;
}

/* The number that digits spell, or `limit` if that is less. */
static inline uint64_t scan_number(struct bytes digits, uint32_t limit)
{
    uint64_t number = 0;
    for (size_t i = 0; i < digits.size; i++)
        number = MIN(number * 10 + (digits.data[i] & 0xf), limit);
    return number;
}

#define SCAN_SPACES " \t\r\n"

static inline struct bytes scan_trimmed(struct bytes text)
{
    while (scan_one_of(&text, SCAN_SPACES))
        continue;
    while (text.size > 0 && scan_one_of(&(struct bytes){text.data + text.size - 1, 1}, SCAN_SPACES))
        text.size--;
    return text;
}
