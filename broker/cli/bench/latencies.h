/* Any number of durations in constant memory, each to within 1%. All zeros is empty. */
#pragma once

#include "base/common.h"

enum { LATENCY_STEPS = 3000 }; /* reaches past two hours */

struct latencies {
    uint64_t count, longest_ns;
    uint64_t steps[LATENCY_STEPS];
};

void latencies_add(struct latencies *latencies, uint64_t duration_ns);
/* The duration that this share of them, from 0 to 1, does not exceed. 0 if there are none. */
uint64_t latencies_quantile_us(const struct latencies *latencies, double share);
