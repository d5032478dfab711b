#include "bench/load/histogram.h"

/* Values below this have a bucket each. */
enum { EXACT_BELOW = 2 << HISTOGRAM_BITS };

void histogram_add(struct histogram *histogram, int64_t duration_ns)
{
    uint64_t value = duration_ns < 0 ? 0 : (uint64_t)duration_ns;
    int shift = value < EXACT_BELOW ? 0 : 63 - HISTOGRAM_BITS - __builtin_clzll(value);
    histogram->buckets[((uint64_t)shift << HISTOGRAM_BITS) + (value >> shift)]++;
    histogram->count++;
}

double histogram_quantile_us(const struct histogram *histogram, double quantile)
{
    int64_t seen = 0;
    for (int bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen == 0 || (double)seen < quantile * (double)histogram->count)
            continue;
        int shift = bucket < EXACT_BELOW ? 0 : (bucket >> HISTOGRAM_BITS) - 1;
        return (bucket - (shift << HISTOGRAM_BITS) + 0.5) * (double)(UINT64_C(1) << shift) / 1e3;
    }
    return 0;
}
