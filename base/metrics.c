#include "base/metrics.h"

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
    struct buffer appended;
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
    write_line(&family_of(samples, metric)->appended, metric->name, "", labels, value);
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

void samples_write(const struct samples *samples, struct buffer *text)
{
    static const char *const types[] = {
        [METRIC_COUNTER] = "counter", [METRIC_GAUGE] = "gauge", [METRIC_HISTOGRAM] = "histogram"};
    for (size_t i = 0; i < samples->count; i++) {
        const struct family *family = &samples->families[i];
        const struct metric *metric = family->metric;
        buffer_put_format(text, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                          types[metric->type]);
        for (size_t j = 0; j < family->summed_count; j++) {
            const struct series *series = &family->summed[j];
            if (metric->type == METRIC_HISTOGRAM)
                write_histogram(text, metric->name, series);
            else
                write_line(text, metric->name, "", buffer_bytes(&series->labels), series->value);
        }
        buffer_put(text, buffer_bytes(&family->appended));
    }
}

void samples_free(struct samples *samples)
{
    for (size_t i = 0; i < samples->count; i++) {
        struct family *family = &samples->families[i];
        for (size_t j = 0; j < family->summed_count; j++)
            buffer_free(&family->summed[j].labels);
        free(family->summed);
        buffer_free(&family->appended);
    }
    free(samples->families);
    *samples = (struct samples){0};
}
