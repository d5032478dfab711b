#include "base/common.h"

#include <stdarg.h>
#include <stdio.h>

void fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("raftbus: fatal: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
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
