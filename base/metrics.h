/* Figures for Prometheus. Whoever has something to count keeps a plain number or a histogram on its own thread, and
 * adds it to the samples when a scrape comes by:
 *
 *     static const struct metric WRITES = {"raftbus_writes_total", METRIC_COUNTER, "Writes to the disk."};
 *     samples_add(samples, &WRITES, LABELS("space", "state"), writer->count);
 *
 * A shard's figures are added in broker/shard/figures.c, and those of the whole process in broker/node/figures.c.
 * docs/monitoring.md lists them all. */
#pragma once

#include "base/rope.h"

enum metric_type { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM };

/* Known by its address, so it must be static. */
struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
};

/* Each bucket reaches twice as far as the one before: from 125 microseconds to 16 seconds, and then without end. */
enum { HISTOGRAM_FIRST_US = 125, HISTOGRAM_BUCKETS = 19 };

struct histogram {
    uint64_t counts[HISTOGRAM_BUCKETS];
    uint64_t sum_us;
};

static inline void histogram_observe(struct histogram *histogram, uint64_t duration_us)
{
    uint64_t steps = (duration_us - (duration_us > 0)) / HISTOGRAM_FIRST_US;
    int bucket = steps == 0 ? 0 : 64 - __builtin_clzll(steps);
    histogram->counts[MIN(bucket, HISTOGRAM_BUCKETS - 1)]++;
    histogram->sum_us += duration_us;
}

/* What one scrape has gathered. All zeros is empty. */
struct samples {
    struct family *families;
    size_t count;
};

/* Names and values in turn. The values may be any text. Pass NULL instead for no labels. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* What is added under the same labels is summed, which is how the shards' counts become the node's. */
void samples_add(struct samples *samples, const struct metric *metric, const char *const *labels, double value);
void samples_add_histogram(struct samples *samples, const struct metric *metric, const char *const *labels,
                           const struct histogram *histogram);

/* For a metric with thousands of series, none of which comes twice. `labels` is from `labels_write`. */
void samples_append(struct samples *samples, const struct metric *metric, struct bytes labels, double value);
void labels_write(struct buffer *text, const char *const *labels);

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Call it once: it moves the text out. The caller frees the rope, and still the samples. */
struct rope samples_take_text(struct samples *samples);
void samples_free(struct samples *samples);

/* Embedded in whoever adds figures from outside the shards. */
struct metric_source {
    void (*collect)(struct metric_source *source, struct samples *samples);
    SLIST_ENTRY(metric_source) link;
};
