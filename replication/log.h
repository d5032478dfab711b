/* What memory holds of one replica's Raft log: every retained entry's term and size, and the payloads that are not
 * safely elsewhere yet. */
#pragma once

#include "base/blob.h"

/* The numbers are stored and replicated. */
enum entry_type {
    ENTRY_COMMANDS = 1,
    ENTRY_BARRIER = 2, /* has no payload */
    ENTRY_MEMBERS = 3,
};

static inline bool is_entry_type(unsigned number)
{
    return number >= ENTRY_COMMANDS && number <= ENTRY_MEMBERS;
}

struct log_entry {
    uint64_t term;
    enum entry_type type;
    uint32_t size;
    struct blob *payload; /* NULL once it must be read from the packs, or when the size is 0 */
    uint64_t weight_through;
};

/* Holds the entries after `base`, up to `last`. */
struct log {
    uint64_t base, base_term, base_weight;
    uint64_t last;
    struct log_entry *ring;
    size_t capacity; /* 0 or a power of two */
};

/* Empties it. All zeros is an empty log with base 0. */
void log_reset(struct log *log, uint64_t base, uint64_t base_term);
/* Takes over the reference to the payload. */
void log_append(struct log *log, struct log_entry entry);
void log_drop_from(struct log *log, uint64_t index);
void log_drop_through(struct log *log, uint64_t index);

struct log_entry *log_entry(const struct log *log, uint64_t index);
/* 0 if the entry is not known. */
uint64_t log_term(const struct log *log, uint64_t index);
/* The bytes, overhead included, of the retained entries after `after`, up to `through`. */
uint64_t log_weight(const struct log *log, uint64_t after, uint64_t through);

static inline struct bytes log_entry_payload(const struct log_entry *entry)
{
    return entry->payload != NULL ? entry->payload->bytes : (struct bytes){0};
}
