/* Repeatable randomness for property tests. */
#pragma once

#include "base/bytes.h"

/* SplitMix64. Any seed will do. */
static inline uint64_t seeded_next(uint64_t *state)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

static inline size_t seeded_below(uint64_t *state, size_t bound)
{
    return (size_t)(seeded_next(state) % bound);
}

/* A copy with a few bytes changed and perhaps its end cut off. It is allocated at its exact size, so that a sanitizer
 * sees any read beyond it. The caller frees its data. */
static inline struct bytes seeded_mutant(uint64_t *state, struct bytes original)
{
    size_t size = seeded_below(state, 4) == 0 ? 1 + seeded_below(state, original.size) : original.size;
    uint8_t *data = memory_allocate(size);
    memcpy(data, original.data, size);
    for (size_t changes = 1 + seeded_below(state, 3); changes > 0; changes--) {
        uint8_t *victim = &data[seeded_below(state, size)];
        *victim = (uint8_t)(seeded_below(state, 2) == 0 ? seeded_next(state) : *victim + seeded_below(state, 3) - 1);
    }
    return bytes_of(data, size);
}
