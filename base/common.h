/* What nearly every file needs: fixed-width types, invariants, and allocation that cannot fail. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <bsd/sys/queue.h>
#include <sys/param.h> /* MIN, MAX */

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Stops the process. For a broken invariant or a failure that leaves no safe way on; never for bad input. */
_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1);

/* Holds in release builds too. */
#define CHECK(condition)                                                                                               \
    (__builtin_expect(!!(condition), 1) ? (void)0                                                                      \
                                        : fatal("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))

/* Everything that a peer can grow has a limit, so running out of memory is fatal. Release with free(). */
__attribute__((returns_nonnull, malloc)) void *memory_allocate(size_t size);
__attribute__((returns_nonnull, malloc)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t count, size_t size);
__attribute__((returns_nonnull, malloc)) char *text_copy(const char *text);
__attribute__((returns_nonnull, malloc)) char *text_format(const char *format, ...) PRINTF_LIKE(1);

#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return a > UINT64_MAX - b ? UINT64_MAX : a + b;
}
