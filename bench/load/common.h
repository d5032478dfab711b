/* What every part of the load generator uses. A failure to start ends the process with EXIT_CANNOT_START. */
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define SECOND_NS INT64_C(1000000000)

enum { EXIT_CANNOT_START = 2 };

static inline int64_t nanoseconds(struct timespec time)
{
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static inline int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return nanoseconds(time);
}

static inline void *allocate_zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (memory == NULL)
        errx(EXIT_CANNOT_START, "out of memory");
    return memory;
}

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}
