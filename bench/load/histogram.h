/* Durations, to within 1%: each power of two has 128 buckets. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_BITS = 7, HISTOGRAM_BUCKETS = 64 << HISTOGRAM_BITS };

struct histogram {
    int64_t count;
    int64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, int64_t duration_ns);
/* 0 if the histogram is empty. */
double histogram_quantile_us(const struct histogram *histogram, double quantile);
