#include "base/common.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/logfmt.h"

void fatal(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* Memory may be what has run out, so the line gets room in which it never has to grow. */
    uint8_t room[8 * sizeof message];
    struct buffer line = {.data = room, .capacity = sizeof room};
    logfmt_put(&line, "msg", bytes_of_text(message));
    logfmt_print("fatal", (const char *)room);
    abort();
}

static void *allocated(void *memory)
{
    if (memory == NULL)
        fatal("out of memory");
    return memory;
}

void *memory_allocate(size_t size)
{
    return allocated(malloc(MAX(size, 1)));
}

void *memory_zeroed(size_t count, size_t size)
{
    return allocated(calloc(MAX(count, 1), MAX(size, 1)));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
    return allocated(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

char *text_copy(const char *text)
{
    return allocated(strdup(text));
}

char *text_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}
