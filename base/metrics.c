#include "base/metrics.h"

enum { PART_BYTES_FULL = 120 * 1024 };

struct series {
    struct buffer labels;
    double value;
    struct histogram histogram;
};

/* The text format wants all of a metric's lines together. */
struct family {
    const struct metric *metric;
    struct series *summed;
    size_t summed_count;
    struct rope appended;
    struct buffer appending; /* the lines after those */
};

static struct family *family_of(struct samples *samples, const struct metric *metric)
{
    for (size_t i = samples->count; i-- > 0;)
        if (samples->families[i].metric == metric)
            return &samples->families[i];
    samples->families = memory_resize(samples->families, samples->count + 1, sizeof(struct family));
    samples->families[samples->count] = (struct family){.metric = metric};
    return &samples->families[samples->count++];
}

void labels_write(struct buffer *text, const char *const *labels)
{
    for (size_t i = 0; labels != NULL && labels[i] != NULL; i += 2) {
        buffer_put_format(text, "%s%s=\"", i > 0 ? "," : "", labels[i]);
        for (const char *at = labels[i + 1]; *at != '\0'; at++) {
            if (*at == '\\' || *at == '"' || *at == '\n')
                buffer_put_u8(text, '\\');
            buffer_put_u8(text, *at == '\n' ? 'n' : (uint8_t)*at);
        }
        buffer_put_u8(text, '"');
    }
}

static struct series *series_of(struct samples *samples, const struct metric *metric, const char *const *labels)
{
    struct family *family = family_of(samples, metric);
    struct buffer text = {0};
    labels_write(&text, labels);
    for (size_t i = 0; i < family->summed_count; i++) {
        if (bytes_equal(buffer_bytes(&family->summed[i].labels), buffer_bytes(&text))) {
            buffer_free(&text);
            return &family->summed[i];
        }
    }
    family->summed = memory_resize(family->summed, family->summed_count + 1, sizeof(struct series));
    family->summed[family->summed_count] = (struct series){.labels = text};
    return &family->summed[family->summed_count++];
}

void samples_add(struct samples *samples, const struct metric *metric, const char *const *labels, double value)
{
    series_of(samples, metric, labels)->value += value;
}

void samples_add_histogram(struct samples *samples, const struct metric *metric, const char *const *labels,
                           const struct histogram *histogram)
{
    struct histogram *total = &series_of(samples, metric, labels)->histogram;
    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        total->counts[bucket] += histogram->counts[bucket];
    total->sum_us += histogram->sum_us;
}

static void write_line(struct buffer *text, const char *name, const char *suffix, struct bytes labels, double value)
{
    buffer_put(text, bytes_of_text(name));
    buffer_put(text, bytes_of_text(suffix));
    if (labels.size > 0) {
        buffer_put_u8(text, '{');
        buffer_put(text, labels);
        buffer_put_u8(text, '}');
    }
    if (value == 0) /* as most are, and printing a double is slow */
        buffer_put(text, bytes_of_text(" 0\n"));
    else
        buffer_put_format(text, " %.15g\n", value);
}

void samples_append(struct samples *samples, const struct metric *metric, struct bytes labels, double value)
{
    struct family *family = family_of(samples, metric);
    write_line(&family->appending, metric->name, "", labels, value);
    if (family->appending.size >= PART_BYTES_FULL)
        rope_append(&family->appended, &family->appending);
}

static void write_histogram(struct buffer *text, const char *name, const struct series *series)
{
    struct bytes labels = buffer_bytes(&series->labels);
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        count += series->histogram.counts[bucket];
        buffer_put_format(text, "%s_bucket{%.*s%sle=\"", name, BYTES_FORMAT(labels), labels.size > 0 ? "," : "");
        if (bucket < HISTOGRAM_BUCKETS - 1)
            buffer_put_format(text, "%g", (HISTOGRAM_FIRST_US << bucket) / 1e6);
        else
            buffer_put(text, bytes_of_text("+Inf"));
        buffer_put_format(text, "\"} %" PRIu64 "\n", count);
    }
    write_line(text, name, "_sum", labels, (double)series->histogram.sum_us / 1e6);
    write_line(text, name, "_count", labels, (double)count);
}

static void write_summed(struct buffer *text, const struct family *family)
{
    static const char *const types[] = {
        [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_HISTOGRAM] = "histogram"};
    const struct metric *metric = family->metric;
    buffer_put_format(text, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      types[metric->type]);
    for (size_t i = 0; i < family->summed_count; i++) {
        const struct series *series = &family->summed[i];
        if (metric->type == METRIC_HISTOGRAM)
            write_histogram(text, metric->name, series);
        else
            write_line(text, metric->name, "", buffer_bytes(&series->labels), series->value);
    }
}

struct rope samples_take_text(struct samples *samples)
{
    struct rope rope = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < samples->count; i++) {
        struct family *family = &samples->families[i];
        write_summed(&text, family);
        if (family->appended.count > 0 || text.size >= PART_BYTES_FULL)
            rope_append(&rope, &text);
        for (size_t part = 0; part < family->appended.count; part++)
            rope_append(&rope, &family->appended.parts[part]);
        buffer_put(&text, buffer_bytes(&family->appending));
    }
    rope_append(&rope, &text);
    return rope;
}

void samples_free(struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        struct family *family = &samples->families[i];
        for (size_t j = 0; j < family->summed_count; j++)
            buffer_free(&family->summed[j].labels);
        free(family->summed);
        rope_free(&family->appended);
        buffer_free(&family->appending);
    }
    free(samples->families);
    *samples = (struct samples){0};
}
