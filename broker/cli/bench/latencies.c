#include "broker/cli/bench/latencies.h"

#include <math.h>

/* Step n holds the durations below GROWTH to the power of n + 1, in nanoseconds. */
#define GROWTH 1.01

void latencies_add(struct latencies *latencies, uint64_t duration_ns)
{
    size_t step = (size_t)(log((double)MAX(duration_ns, 1)) / log(GROWTH));
    latencies->steps[MIN(step, LATENCY_STEPS - 1)]++;
    latencies->count++;
    latencies->longest_ns = MAX(latencies->longest_ns, duration_ns);
}

uint64_t latencies_quantile_us(const struct latencies *latencies, double share)
{
    uint64_t wanted = (uint64_t)ceil(share * (double)latencies->count);
    size_t step = 0;
    for (uint64_t seen = 0; seen < wanted; step++)
        seen += latencies->steps[step];
    return (uint64_t)fmin(pow(GROWTH, (double)step), (double)latencies->longest_ns) / 1000;
}
