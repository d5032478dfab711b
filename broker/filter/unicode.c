#include "broker/filter/unicode.h"

#include <utf8proc.h>

size_t unicode_length(struct bytes text)
{
    size_t length = 0;
    for (; text.size > 0; text = bytes_after(text, unicode_width(text)))
        length++;
    return length;
}

int32_t unicode_first(struct bytes text)
{
    int32_t character = -1;
    utf8proc_ssize_t width = (utf8proc_ssize_t)unicode_width(text);
    return utf8proc_iterate(text.data, width, &character) == width ? character : -1;
}

bool unicode_is_valid(struct bytes text)
{
    for (; text.size > 0; text = bytes_after(text, unicode_width(text)))
        if (unicode_first(text) < 0)
            return false;
    return true;
}

bool unicode_is_letter(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool unicode_is_digit(int32_t character)
{
    return utf8proc_category(character) == UTF8PROC_CATEGORY_ND;
}

struct bytes unicode_fold(struct arena *arena, struct bytes name)
{
    /* ASCII keeps its width, and any other character has at least two bytes and at most four. */
    uint8_t *folded = arena_allocate(arena, 2 * name.size);
    size_t size = 0;
    while (name.size > 0) {
        uint8_t first = name.data[0];
        int32_t character = first < 0x80 ? -1 : unicode_first(name);
        if (character < 0)
            folded[size++] = first >= 'A' && first <= 'Z' ? first | 0x20 : first;
        else
            size += (size_t)utf8proc_encode_char(utf8proc_tolower(utf8proc_toupper(character)), folded + size);
        name = bytes_after(name, character < 0 ? 1 : unicode_width(name));
    }
    return bytes_of(folded, size);
}
