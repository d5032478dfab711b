#include "replication/log.h"

/* So that a limit on bytes limits the number of tiny entries too. */
enum { ENTRY_OVERHEAD_BYTES = 128 };

struct log_entry *log_entry(const struct log *log, uint64_t index)
{
    CHECK(index > log->base && index <= log->last);
    return &log->ring[index & (log->capacity - 1)];
}

uint64_t log_term(const struct log *log, uint64_t index)
{
    if (index == log->base)
        return log->base_term;
    return index > log->base && index <= log->last ? log_entry(log, index)->term : 0;
}

static uint64_t weight_through(const struct log *log, uint64_t index)
{
    return index <= log->base ? log->base_weight : log_entry(log, index)->weight_through;
}

uint64_t log_weight(const struct log *log, uint64_t after, uint64_t through)
{
    return after >= through ? 0 : weight_through(log, through) - weight_through(log, after);
}

static void resize(struct log *log, size_t capacity)
{
    struct log_entry *ring = capacity > 0 ? memory_zeroed(capacity, sizeof *ring) : NULL;
    for (uint64_t index = log->base + 1; ring != NULL && index <= log->last; index++)
        ring[index & (capacity - 1)] = *log_entry(log, index);
    free(log->ring);
    log->ring = ring;
    log->capacity = capacity;
}

void log_append(struct log *log, struct log_entry entry)
{
    CHECK(entry.term >= log_term(log, log->last));
    if (log->last - log->base == log->capacity)
        resize(log, MAX(2 * log->capacity, 4));
    entry.weight_through = weight_through(log, log->last) + entry.size + ENTRY_OVERHEAD_BYTES;
    log->last++;
    *log_entry(log, log->last) = entry;
}

void log_drop_from(struct log *log, uint64_t index)
{
    for (; log->last >= index; log->last--)
        blob_release(log_entry(log, log->last)->payload);
}

void log_drop_through(struct log *log, uint64_t index)
{
    for (; log->base < index; log->base++) {
        struct log_entry *entry = log_entry(log, log->base + 1);
        blob_release(entry->payload);
        log->base_term = entry->term;
        log->base_weight = entry->weight_through;
    }
    if (log->base == log->last)
        resize(log, 0);
}

void log_reset(struct log *log, uint64_t base, uint64_t base_term)
{
    log_drop_through(log, log->last);
    *log = (struct log){.base = base, .base_term = base_term, .last = base};
}
